description: Eight small networks side by side, on columns cut by quantile; the best start for a table
table: {bins: 16, missing_flags: true, embed_above: 24, date_parts: true}
layers:
  - flatten
  - {type: categories, units: 8, std: 0.1}
  - {type: linear, units: 512}
  - relu
  - {type: linear, units: 512, groups: 8}
  - relu
  - {type: linear, units: auto, groups: 8}
  - {type: members, count: 8}
value_loss: smooth_l1
length: {steps: 4000, least_epochs: 10, most_epochs: 100}
train: {dataset: quadratic, optimizer: adamw, lr: 2e-3, schedule: cosine, batch_size: 128, keep_best: true}
