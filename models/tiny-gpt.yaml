description: A small GPT that learns to write any text, byte by byte

blocks:
  # The names are GPT-2's on Hugging Face, and so is the layout of the weights in files.
  decoder_layer:
    parameters: {width: required, heads: required, residual_std: required}
    layers:
      - {type: layernorm, name: ln_1}
      - {type: linear, name: attn.c_attn, units: 3 * $width, std: 0.02, transposed: true}
      - {type: dot_product_attention, name: attn.heads, heads: $heads, causal: true}
      - {type: linear, name: attn.c_proj, units: $width, std: $residual_std, transposed: true}
      - {type: add, name: attended, from: [input, attn.c_proj]}
      - {type: layernorm, name: ln_2}
      - {type: linear, name: mlp.c_fc, units: 4 * $width, std: 0.02, transposed: true}
      - {type: gelu, name: mlp.act}
      - {type: linear, name: mlp.c_proj, units: $width, std: $residual_std, transposed: true}
      - {type: add, name: mixed, from: [attended, mlp.c_proj]}

  gpt:
    parameters: {depth: required, width: required, heads: required, residual_std: required}
    layers:
      - {type: embedding, name: wte, units: $width, std: 0.02}
      - {type: positions, name: wpe, std: 0.02}
      - type: decoder_layer
        name: h
        repeat: $depth
        width: $width
        heads: $heads
        residual_std: $residual_std
      - {type: layernorm, name: ln_f}

layers:
  # What adds to the residual stream starts smaller in a deeper model: 0.02 / sqrt(2 * depth).
  - {type: gpt, name: transformer, depth: 4, width: 128, heads: 4, residual_std: 0.00707}
  - {type: linear, name: lm_head, units: auto, bias: false, share: transformer.wte}

train:
  tokenizer: bytes
  context: 64
  batch_size: 12
  loss: cross_entropy
  optimizer: adamw
  lr: 3e-3
  schedule: cosine
  warmup: 0.05
  beta2: 0.99
  weight_decay: 0.1
  no_decay: vectors
  clip_norm: 1
  epochs: 1
