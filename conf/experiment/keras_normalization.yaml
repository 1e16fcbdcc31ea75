# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's normalization layers
batch_size: 20
benchmarks:
  batch_normalization:
    layer: BatchNormalization
    inputs: {x: [batch_size, 256, 256, 4]}
  group_normalization:
    layer: GroupNormalization
    args: {groups: 2}
    inputs: {x: [batch_size, 256, 256, 4]}
  layer_normalization:
    layer: LayerNormalization
    inputs: {x: [batch_size, 256, 128, 4]}
  unit_normalization:
    layer: UnitNormalization
    inputs: {x: [batch_size, 256, 128, 4]}
