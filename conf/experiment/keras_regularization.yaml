# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's dropout and noise layers
batch_size: 20
benchmarks:
  dropout:
    layer: Dropout
    args: {rate: 0.5}
    inputs: {x: [batch_size, 256, 256, 4]}
  gaussian_dropout:
    layer: GaussianDropout
    args: {rate: 0.5}
    inputs: {x: [batch_size, 256, 256, 4]}
  gaussian_noise:
    layer: GaussianNoise
    args: {stddev: 0.5}
    inputs: {x: [batch_size, 256, 256, 4]}
  spatial_dropout1D:
    layer: SpatialDropout1D
    args: {rate: 0.5}
    inputs: {x: [batch_size, 256, 3]}
  spatial_dropout2D:
    layer: SpatialDropout2D
    args: {rate: 0.5}
    inputs: {x: [batch_size, 256, 256, 3]}
  spatial_dropout3D:
    layer: SpatialDropout3D
    args: {rate: 0.5}
    inputs: {x: [batch_size, 32, 32, 32, 3]}
