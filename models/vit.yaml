description: A small vision transformer for 32x32 images, with torchvision's names
images: {size: 32}

blocks:
  encoder_layer:
    layers:
      - {type: layernorm, name: ln_1, eps: 1e-6}
      - {type: attention, name: self_attention, heads: 4}
      - {type: add, name: attended, from: [input, self_attention]}
      - {type: layernorm, name: ln_2, eps: 1e-6}
      - {type: linear, name: mlp.0, units: 128}
      - {type: gelu, name: mlp.1}
      - {type: linear, name: mlp.3, units: 64}
      - {type: add, name: mixed, from: [attended, mlp.3]}

layers:
  # Each patch of 4x4 pixels becomes a token of 64 features.
  - {type: conv, name: conv_proj, channels: 64, kernel: 4, stride: 4}
  - {type: reshape, name: rows, shape: [64, -1]}
  - {type: permute, name: patches, axes: [0, 2, 1]}
  - {type: parameter, name: class_token, shape: [1, 64], bare: true}
  - {type: concat, name: tokens, from: [class_token, patches], axis: 1}
  - {type: parameter, name: encoder.pos_embedding, shape: auto, std: 0.02, bare: true}
  - {type: add, name: placed, from: [tokens, encoder.pos_embedding]}

  - {type: encoder_layer, name: encoder.layers.encoder_layer_0}
  - {type: encoder_layer, name: encoder.layers.encoder_layer_1}
  - {type: encoder_layer, name: encoder.layers.encoder_layer_2}
  - {type: encoder_layer, name: encoder.layers.encoder_layer_3}
  - {type: layernorm, name: encoder.ln, eps: 1e-6}
  - {type: slice, name: class, axis: 1, index: 0}
  - {type: linear, name: heads.head, units: auto}

train: {dataset: shapes, loss: cross_entropy, optimizer: adam, lr: 1e-3, batch_size: 64, epochs: 10}
