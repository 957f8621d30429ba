description: Synthetic; three targets that are quadratic in 300 inputs
generator: quadratic
samples: 10000
held_out: 2000
