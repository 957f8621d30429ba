description: A tiny LSTM
layers: [{type: lstm, hidden: 3}, {type: linear, units: auto}]
train: {dataset: sequences, batch_size: 1, epochs: 2, mode: deterministic}
