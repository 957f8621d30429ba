description: A language model of the Llama family, with transformers' names
longest_context: 64

blocks:
  block:
    layers:
      - {type: rmsnorm, name: input_layernorm, eps: 0.01}
      - {type: linear, name: self_attn.q_proj, from: input_layernorm, units: 32, bias: false, std: 0.02}
      - {type: rotary, name: self_attn.queries, heads: 4, theta: 50, factor: 4, low_freq_factor: 1, high_freq_factor: 4, original_length: 32}
      - {type: linear, name: self_attn.k_proj, from: input_layernorm, units: 16, bias: false, std: 0.02}
      - {type: rotary, name: self_attn.keys, heads: 2, theta: 50, factor: 4, low_freq_factor: 1, high_freq_factor: 4, original_length: 32}
      - {type: linear, name: self_attn.v_proj, from: input_layernorm, units: 16, bias: false, std: 0.02}
      - {type: dot_product_attention, name: self_attn.heads, heads: 4, kv_heads: 2, causal: true,
         from: [self_attn.queries, self_attn.keys, self_attn.v_proj]}
      - {type: linear, name: self_attn.o_proj, from: self_attn.heads, units: 16, bias: false, std: 0.02}
      - {type: add, name: attended, from: [input, self_attn.o_proj]}
      - {type: rmsnorm, name: post_attention_layernorm, eps: 0.01}
      - {type: linear, name: mlp.gate_proj, from: post_attention_layernorm, units: 20, bias: false, std: 0.02}
      - {type: linear, name: mlp.up_proj, from: post_attention_layernorm, units: 20, bias: false, std: 0.02}
      - {type: swiglu, name: mlp.gated, from: [mlp.gate_proj, mlp.up_proj]}
      - {type: linear, name: mlp.down_proj, from: mlp.gated, units: 16, bias: false, std: 0.02}
      - {type: add, name: mixed, from: [attended, mlp.down_proj]}

layers:
  - {type: embedding, name: model.embed_tokens, vocabulary: 53, units: 16, std: 0.02, padding_idx: 24}
  - {type: block, name: model.layers, repeat: 2}
  - {type: rmsnorm, name: model.norm, eps: 0.01}
  - {type: linear, name: lm_head, units: 53, bias: false, share: model.embed_tokens}

train:
  loss: cross_entropy
  optimizer: adamw
  lr: 2e-4
  schedule: cosine
  warmup: 0.05
  clip_norm: 1
  weight_decay: 0.01
  no_decay: vectors
  batch_size: 4
  context: 64
  epochs: 3
