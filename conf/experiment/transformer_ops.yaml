# @package _global_
description: The operators of a transformer block, at BERT-base sizes
batch_size: 4
params: {tokens: 128, width: 768, hidden: 3072, heads: 12, depth: 64}
benchmarks:
  attention:
    op: attention
    inputs: &qkv
      q: [batch_size, heads, tokens, depth]
      k: [batch_size, heads, tokens, depth]
      v: [batch_size, heads, tokens, depth]
  causal_attention:
    op: attention
    inputs: *qkv
    args: {causal: true}
  layer_norm:
    op: layer_norm
    inputs: {x: [batch_size, tokens, width], scale: [width], bias: [width]}
  rms_norm:
    op: rms_norm
    inputs: {x: [batch_size, tokens, width], scale: [width]}
  group_norm:  # as before the attention of a diffusion model
    op: group_norm
    inputs: {x: [batch_size, width, 16, 16], scale: [width], bias: [width]}
    args: {groups: 32}
  fc:
    op: fc
    inputs: {x: [batch_size, tokens, width], w: [width, hidden], b: [hidden]}
  gelu:
    op: gelu
    inputs: {x: [batch_size, tokens, hidden]}
  gelu_tanh:
    op: gelu
    inputs: {x: [batch_size, tokens, hidden]}
    args: {approximate: true}
  silu:
    op: silu
    inputs: {x: [batch_size, tokens, hidden]}
  tanh:
    op: tanh
    inputs: {x: [batch_size, tokens, width]}
  elementwise_add:
    op: elementwise_add
    inputs: {x: [batch_size, tokens, width], y: [batch_size, tokens, width]}
  reduce_mean:
    op: reduce_mean
    inputs: {x: [batch_size, tokens, width]}
    args: {axis: 1}
