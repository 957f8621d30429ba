description: Three LSTM layers of 512; where cuDNN pays
layers:
  - {type: lstm, hidden: 512, layers: 3, output: auto}
  - {type: linear, units: auto}
train: {dataset: many-sequences, loss: mse, optimizer: adam, lr: 1e-3, batch_size: 64, epochs: 5}
