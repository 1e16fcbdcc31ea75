# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's RandomRotation layer
batch_size: 20
benchmarks:
  random_rotation:
    layer: RandomRotation
    args: {factor: 0.1}
    inputs: {x: [batch_size, 224, 224, 3]}
