description: torchvision's ResNet-18, with its names and initialisation
conv_init: kaiming_normal
images: {size: 224, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

blocks:
  basic:
    parameters: {width: required, stride: 1}
    layers:
      - type: residual
        body:
          - {type: conv, name: conv1, channels: $width, kernel: 3, stride: $stride, padding: 1, bias: false}
          - {type: batchnorm, name: bn1}
          - relu
          - {type: conv, name: conv2, channels: $width, kernel: 3, padding: 1, bias: false}
          - {type: batchnorm, name: bn2}
        projection:
          - {type: conv, name: downsample.0, channels: $width, kernel: 1, stride: $stride, bias: false}
          - {type: batchnorm, name: downsample.1}
      - relu

layers:
  - {type: conv, name: conv1, channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
  - {type: batchnorm, name: bn1}
  - {type: relu, name: relu}
  - {type: maxpool, name: maxpool, kernel: 3, stride: 2, padding: 1}
  - {type: basic, name: layer1, repeat: 2, width: 64}
  - {type: basic, name: layer2, repeat: 2, width: 128, first: {stride: 2}}
  - {type: basic, name: layer3, repeat: 2, width: 256, first: {stride: 2}}
  - {type: basic, name: layer4, repeat: 2, width: 512, first: {stride: 2}}
  - {type: global_avgpool, name: avgpool}
  - {type: linear, name: fc, units: auto}

train: {dataset: imagenet-noise, loss: cross_entropy, optimizer: adam, lr: 1e-4, batch_size: 32, epochs: 5}
