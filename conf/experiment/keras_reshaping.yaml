# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's cropping, padding, upsampling and reshaping layers
batch_size: 20
benchmarks:
  cropping1d:
    layer: Cropping1D
    inputs: {x: [batch_size, 1024, 256]}
  cropping2d:
    layer: Cropping2D
    inputs: {x: [batch_size, 256, 256, 3]}
  cropping3d:
    layer: Cropping3D
    inputs: {x: [batch_size, 32, 32, 32, 3]}
  flatten:
    layer: Flatten
    inputs: {x: [batch_size, 256, 256, 3]}
  permute:
    layer: Permute
    args: {dims: [2, 1]}
    inputs: {x: [batch_size, 256, 256]}
  up_sampling1d:
    layer: UpSampling1D
    inputs: {x: [batch_size, 256, 3]}
  up_sampling2d:
    layer: UpSampling2D
    inputs: {x: [batch_size, 128, 128, 3]}
  up_sampling3d:
    layer: UpSampling3D
    inputs: {x: [batch_size, 32, 16, 16, 3]}
  zero_padding1d:
    layer: ZeroPadding1D
    inputs: {x: [batch_size, 256, 3]}
  zero_padding2d:
    layer: ZeroPadding2D
    inputs: {x: [batch_size, 256, 256, 3]}
  zero_padding3d:
    layer: ZeroPadding3D
    inputs: {x: [batch_size, 32, 32, 32, 3]}
