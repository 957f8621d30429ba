description: Four convolutions with dropout; bound by arithmetic
layers:
  - {type: conv, channels: 50, kernel: 3, padding: 1}
  - relu
  - {type: conv, channels: 50, kernel: 3, padding: 1}
  - {type: maxpool, kernel: 2}
  - relu
  - {type: dropout, rate: 0.25}
  - {type: conv, channels: 100, kernel: 3, padding: 1}
  - relu
  - {type: conv, channels: 100, kernel: 3, padding: 1}
  - {type: maxpool, kernel: 2}
  - relu
  - {type: dropout, rate: 0.25}
  - flatten
  - {type: linear, units: 512}
  - relu
  - {type: dropout, rate: 0.5}
  - {type: linear, units: auto}
train: {dataset: shapes, loss: cross_entropy, optimizer: sgd, lr: 0.01, momentum: 0.9, batch_size: 64, epochs: 10}
