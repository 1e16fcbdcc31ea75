# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's attention layers
batch_size: 20
benchmarks:
  attention:
    layer: Attention
    inputs: {query: [batch_size, 256, 64], value: [batch_size, 256, 64]}
    as_list: true
  multi_head_attention:
    layer: MultiHeadAttention
    args: {num_heads: 4, key_dim: 16}
    inputs: {query: [batch_size, 256, 64], value: [batch_size, 256, 64], key: [batch_size, 256, 64]}
  additive_attention:
    layer: AdditiveAttention
    inputs: {query: [batch_size, 256, 64], value: [batch_size, 256, 64], key: [batch_size, 256, 64]}
    as_list: true
