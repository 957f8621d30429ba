description: One small LSTM, a sequence at a time; bound by latency
layers:
  - {type: lstm, hidden: 40, output: auto}
  - {type: linear, units: auto}
train: {dataset: sequences, loss: mse, optimizer: rmsprop, lr: 1e-2, batch_size: 1, epochs: 100}
