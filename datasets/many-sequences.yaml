description: Synthetic, like sequences, with enough of them for large batches
generator: sequences
shape: [48, 10]
samples: 2048
held_out: 256
