# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's activation layers
batch_size: 20
benchmarks:
  elu:
    layer: ELU
    inputs: {x: [batch_size, 256, 256]}
  prelu:
    layer: PReLU
    inputs: {x: [batch_size, 256, 256]}
  relu:
    layer: ReLU
    inputs: {x: [batch_size, 256, 256]}
  leaky_relu:
    layer: LeakyReLU
    inputs: {x: [batch_size, 256, 256]}
  softmax:
    layer: Softmax
    inputs: {x: [batch_size, 256, 256]}
