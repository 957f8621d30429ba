description: Synthetic noise in ImageNet's shape, for timing; there is nothing to learn
generator: noise
samples: 1600
held_out: 0
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
