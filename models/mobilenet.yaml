description: torchvision's MobileNet v2, with its names
conv_init: kaiming_normal
images: {size: 224, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

blocks:
  activated:
    parameters: {width: required, kernel: 1, padding: 0, stride: 1, groups: 1}
    layers:
      - {type: conv, channels: $width, kernel: $kernel, stride: $stride, padding: $padding, groups: $groups, bias: false}
      - batchnorm
      - relu6

  # Widens six times, filters each channel by itself, and narrows again.
  change:
    parameters: {from_width: required, width: required, stride: 1}
    layers:
      - {type: activated, name: conv.0, width: 6 * $from_width}
      - {type: activated, name: conv.1, width: 6 * $from_width, kernel: 3, padding: 1, stride: $stride, groups: depthwise}
      - {type: conv, name: conv.2, channels: $width, kernel: 1, bias: false}
      - {type: batchnorm, name: conv.3}

  # The same, added to its input.
  keep:
    parameters: {width: required}
    layers:
      - {type: activated, name: conv.0, width: 6 * $width}
      - {type: activated, name: conv.1, width: 6 * $width, kernel: 3, padding: 1, groups: depthwise}
      - {type: conv, name: conv.2, channels: $width, kernel: 1, bias: false}
      - {type: batchnorm, name: conv.3}
      - {type: add, name: add, from: [input, conv.3]}

layers:
  - {type: activated, name: features.0, width: 32, kernel: 3, padding: 1, stride: 2}
  - {type: activated, name: features.1.conv.0, width: 32, kernel: 3, padding: 1, groups: depthwise}
  - {type: conv, name: features.1.conv.1, channels: 16, kernel: 1, bias: false}
  - {type: batchnorm, name: features.1.conv.2}
  - {type: change, name: features.2, from_width: 16, width: 24, stride: 2}
  - {type: keep, name: features.3, width: 24}
  - {type: change, name: features.4, from_width: 24, width: 32, stride: 2}
  - {type: keep, name: features.5, width: 32}
  - {type: keep, name: features.6, width: 32}
  - {type: change, name: features.7, from_width: 32, width: 64, stride: 2}
  - {type: keep, name: features.8, width: 64}
  - {type: keep, name: features.9, width: 64}
  - {type: keep, name: features.10, width: 64}
  - {type: change, name: features.11, from_width: 64, width: 96}
  - {type: keep, name: features.12, width: 96}
  - {type: keep, name: features.13, width: 96}
  - {type: change, name: features.14, from_width: 96, width: 160, stride: 2}
  - {type: keep, name: features.15, width: 160}
  - {type: keep, name: features.16, width: 160}
  - {type: change, name: features.17, from_width: 160, width: 320}
  - {type: activated, name: features.18, width: 1280}
  - {type: global_avgpool, name: avgpool}
  - {type: dropout, name: classifier.0, rate: 0.2}
  - {type: linear, name: classifier.1, units: auto}

train: {dataset: shapes, loss: cross_entropy, optimizer: adam, lr: 1e-3, batch_size: 64, epochs: 5}
