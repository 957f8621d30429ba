description: 24 channels, to show that speed is not tuned to the built-in models
layers:
  - {type: conv, channels: 24, kernel: 3, padding: 1}
  - relu
  - {type: maxpool, kernel: 2}
  - {type: conv, channels: 24, kernel: 3, padding: 1}
  - relu
  - {type: maxpool, kernel: 2}
  - flatten
  - {type: linear, units: auto}
train: {dataset: shapes, loss: cross_entropy, optimizer: adam, lr: 1e-3, batch_size: 64}
