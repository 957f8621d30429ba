description: Four convolutions with batchnorm, made for time to accuracy
layers:
  # Pooling comes first, which leaves the batchnorm and the activation a quarter of the work.
  - {type: conv, channels: 32, kernel: 3, padding: 1, bias: false}
  - {type: maxpool, kernel: 2}
  - batchnorm
  - relu
  - {type: conv, channels: 48, kernel: 3, padding: 1, bias: false}
  - batchnorm
  - relu
  - {type: conv, channels: 64, kernel: 3, padding: 1, bias: false}
  - {type: maxpool, kernel: 2}
  - batchnorm
  - relu
  - {type: conv, channels: 96, kernel: 3, padding: 1, bias: false}
  - {type: maxpool, kernel: 3, stride: 2}
  - batchnorm
  - relu
  - flatten
  - {type: linear, units: 128, bias: false}
  - batchnorm
  - relu
  - {type: linear, units: auto}
train:
  dataset: fashion-mnist
  loss: cross_entropy
  label_smoothing: 0.1
  optimizer: adamw
  lr: 8e-3
  schedule: one_cycle
  warmup: 0.2
  weight_decay: 0.3
  no_decay: vectors
  batch_size: 128
  epochs: 8
  flip: yes
