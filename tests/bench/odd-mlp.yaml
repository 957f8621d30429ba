description: Widths that suit no vector length, to show that speed is not tuned to the built-in models
layers:
  - {type: linear, units: 37}
  - relu
  - {type: linear, units: 90}
  - relu
  - {type: linear, units: 11}
  - relu
  - {type: linear, units: auto}
train: {dataset: quadratic, loss: mse, optimizer: adam, lr: 1e-3, batch_size: 250}
