description: Two convolutions and a classifier
layers:
  - {type: conv, channels: 16, kernel: 3, padding: 1}
  - relu
  - {type: maxpool, kernel: 2}
  - {type: conv, channels: 32, kernel: 3, padding: 1}
  - relu
  - {type: maxpool, kernel: 2}
  - flatten
  - {type: linear, units: 128}
  - relu
  - {type: dropout, rate: 0.25}
  - {type: linear, units: auto}
train: {dataset: fashion-mnist, loss: cross_entropy, optimizer: adam, lr: 1e-3, batch_size: 64, epochs: 5}
