# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's convolution layers
batch_size: 20
benchmarks:
  conv1D:
    layer: Conv1D
    args: {filters: 64, kernel_size: 2}
    inputs: {x: [batch_size, 1024, 256]}
  conv2D:
    layer: Conv2D
    args: {filters: 16, kernel_size: 2}
    inputs: {x: [batch_size, 128, 128, 4]}
  conv3D:
    layer: Conv3D
    args: {filters: 16, kernel_size: 2}
    inputs: {x: [batch_size, 32, 32, 32, 4]}
  depthwise_conv1D:
    layer: DepthwiseConv1D
    args: {kernel_size: 16, depth_multiplier: 2}
    inputs: {x: [batch_size, 256, 64]}
  depthwise_conv2D:
    layer: DepthwiseConv2D
    args: {kernel_size: 16, depth_multiplier: 2}
    inputs: {x: [batch_size, 128, 128, 4]}
  separable_conv1D:
    layer: SeparableConv1D
    args: {kernel_size: 16, depth_multiplier: 2, filters: 3}
    inputs: {x: [batch_size, 256, 64]}
  separable_conv2D:
    layer: SeparableConv2D
    args: {kernel_size: 16, depth_multiplier: 2, filters: 3}
    inputs: {x: [batch_size, 128, 128, 4]}
  conv1D_transpose:
    layer: Conv1DTranspose
    args: {filters: 32, kernel_size: 4}
    inputs: {x: [batch_size, 256, 256]}
  conv2D_transpose:
    layer: Conv2DTranspose
    args: {filters: 16, kernel_size: 2}
    inputs: {x: [batch_size, 128, 128, 4]}
  conv3D_transpose:
    layer: Conv3DTranspose
    args: {filters: 16, kernel_size: 2}
    inputs: {x: [batch_size, 32, 32, 32, 4]}
