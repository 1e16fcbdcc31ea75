# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's pooling layers
batch_size: 20
benchmarks:
  average_pooling1d:
    layer: AveragePooling1D
    args: {pool_size: 2}
    inputs: {x: [batch_size, 1024, 256]}
  average_pooling2d:
    layer: AveragePooling2D
    args: {pool_size: 2}
    inputs: {x: [batch_size, 256, 256, 3]}
  average_pooling3d:
    layer: AveragePooling3D
    args: {pool_size: 2}
    inputs: {x: [batch_size, 64, 64, 32, 3]}
  max_pooling1d:
    layer: MaxPooling1D
    args: {pool_size: 2}
    inputs: {x: [batch_size, 1024, 256]}
  max_pooling2d:
    layer: MaxPooling2D
    args: {pool_size: 2}
    inputs: {x: [batch_size, 256, 256, 3]}
  max_pooling3d:
    layer: MaxPooling3D
    args: {pool_size: 2}
    inputs: {x: [batch_size, 64, 64, 32, 3]}
  global_average_pooling1d:
    layer: GlobalAveragePooling1D
    inputs: {x: [batch_size, 1024, 256]}
  global_average_pooling2d:
    layer: GlobalAveragePooling2D
    inputs: {x: [batch_size, 256, 256, 3]}
  global_average_pooling3d:
    layer: GlobalAveragePooling3D
    inputs: {x: [batch_size, 64, 64, 32, 3]}
  global_max_pooling1d:
    layer: GlobalMaxPooling1D
    inputs: {x: [batch_size, 1024, 256]}
  global_max_pooling2d:
    layer: GlobalMaxPooling2D
    inputs: {x: [batch_size, 256, 256, 3]}
  global_max_pooling3d:
    layer: GlobalMaxPooling3D
    inputs: {x: [batch_size, 64, 64, 32, 3]}
