description: A small U-Net, which gives each pixel a class; sides are multiples of 8

blocks:
  double:
    parameters: {width: required}
    layers:
      - {type: conv, name: conv1, channels: $width, kernel: 3, padding: 1, bias: false}
      - {type: batchnorm, name: bn1}
      - relu
      - {type: conv, name: conv2, channels: $width, kernel: 3, padding: 1, bias: false}
      - {type: batchnorm, name: bn2}
      - relu

layers:
  - {type: double, name: down1, width: 16}
  - {type: maxpool, name: pool1, kernel: 2}
  - {type: double, name: down2, width: 32}
  - {type: maxpool, name: pool2, kernel: 2}
  - {type: double, name: down3, width: 64}
  - {type: maxpool, name: pool3, kernel: 2}
  - {type: double, name: bottom, width: 128}

  - {type: conv_transpose, name: grow3, channels: 64, kernel: 2, stride: 2}
  - {type: concat, name: join3, from: [down3, grow3]}
  - {type: double, name: up3, width: 64}
  - {type: conv_transpose, name: grow2, channels: 32, kernel: 2, stride: 2}
  - {type: concat, name: join2, from: [down2, grow2]}
  - {type: double, name: up2, width: 32}
  - {type: conv_transpose, name: grow1, channels: 16, kernel: 2, stride: 2}
  - {type: concat, name: join1, from: [down1, grow1]}
  - {type: double, name: up1, width: 16}
  - {type: conv, name: head, channels: auto, kernel: 1}

train: {dataset: masks, loss: cross_entropy, optimizer: adam, lr: 3e-3, batch_size: 16, epochs: 3}
