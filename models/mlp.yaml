description: Two hidden layers; a sensible start for any table
layers:
  - flatten
  - {type: linear, units: 128}
  - relu
  - {type: dropout, rate: 0.1}
  - {type: linear, units: 64}
  - relu
  - {type: linear, units: auto}
train: {dataset: quadratic, optimizer: adamw, lr: 2e-3, schedule: cosine, batch_size: 32, epochs: 40}
