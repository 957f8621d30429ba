description: Synthetic sequences whose targets need memory of earlier steps
generator: sequences
samples: 9
held_out: 11
