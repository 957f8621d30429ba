description: Two hidden layers; plain and quick, though tabular is usually better on a table
layers:
  - flatten
  - {type: linear, units: 128}
  - relu
  - {type: dropout, rate: 0.1}
  - {type: linear, units: 64}
  - relu
  - {type: linear, units: auto}
train: {dataset: quadratic, optimizer: adamw, lr: 2e-3, schedule: cosine, batch_size: 32, epochs: 40}
