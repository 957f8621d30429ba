description: A small regression network with batchnorm; bound by overhead
layers:
  - {type: linear, units: 100}
  - tanh
  - {type: batchnorm, momentum: 0.01}
  - {type: linear, units: 50}
  - tanh
  - {type: batchnorm, momentum: 0.01}
  - {type: linear, units: auto}
train: {dataset: quadratic, loss: mse, optimizer: adam, lr: 1e-3, batch_size: 512, epochs: 200}
