description: Eight small networks side by side, on columns cut by quantile; the best start for a table
table: {bins: 16, missing_flags: true, embed_above: 24, date_parts: true}
layers:
  - flatten
  - {type: categories, name: columns, units: 8, std: 0.1}
  # Weight decay closes the gates of the inputs that do not help.
  - {type: parameter, name: gates, shape: auto, value: 1}
  - {type: multiply, name: gated, from: [columns, gates]}
  # Each network is 32 of these units.
  - {type: linear, name: first, units: 256}
  - relu
  - {type: linear, name: second, units: 256, groups: 8}
  - relu
  - {type: linear, name: third, units: 256, groups: 8}
  - relu
  - {type: linear, name: heads, units: auto, groups: 8}
  - {type: members, name: mean, count: 8}
value_loss: smooth_l1
length: {steps: 6000, least_epochs: 10, most_epochs: 300}
decay: {total: 1, most: 0.002}
train:
  dataset: quadratic
  optimizer: adam
  lr: 0.012
  epsilon: 1e-3
  schedule: cosine
  batch_size: 128
  smooth_l1_beta: 0.05
  ema: 0.98
  keep_best: true
