description: A narrow perceptron on huge batches; bound by the data path
layers:
  - {type: linear, units: 128}
  - relu
  - {type: linear, units: 64}
  - relu
  - {type: linear, units: 64}
  - relu
  - {type: linear, units: 64}
  - relu
  - {type: linear, units: 32}
  - relu
  - {type: linear, units: auto}
train: {dataset: events, loss: bce, optimizer: adam, lr: 1e-3, batch_size: 5000, epochs: 10}
