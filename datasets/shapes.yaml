description: Synthetic colour images of ten figures, the size of CIFAR-10
generator: shapes
samples: 50000
held_out: 10000
classes: [disc, ring, square, frame, triangle, diamond, plus, cross, bars, columns]
mean: 0.35
std: 0.25
