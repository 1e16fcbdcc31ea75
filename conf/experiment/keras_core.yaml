# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's Dense, EinsumDense and Embedding layers
batch_size: 20
benchmarks:
  dense:
    layer: Dense
    args: {units: 256}
    inputs: {x: [batch_size, 256, 256]}
  einsum_dense:
    layer: EinsumDense
    args: {equation: "abc,cd->abd", output_shape: [null, 256]}
    inputs: {x: [batch_size, 256, 256]}
  embedding:
    layer: Embedding
    args: {input_dim: 128, output_dim: 256}
    inputs: {x: {shape: [batch_size, 256], dtype: int32, range: [0, 30]}}
