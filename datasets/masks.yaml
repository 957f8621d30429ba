description: Synthetic colour images of ten figures, with a class for each pixel
generator: masks
samples: 10000
held_out: 1000
classes: [ground, disc, ring, square, frame, triangle, diamond, plus, cross, bars, columns]
mean: 0.35
std: 0.25
