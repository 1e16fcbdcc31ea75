# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's merging layers
batch_size: 20
benchmarks:
  add:
    layer: Add
    inputs: {x: [batch_size, 256, 256], y: [batch_size, 256, 256]}
    as_list: true
  average:
    layer: Average
    inputs: {x: [batch_size, 256, 256], y: [batch_size, 256, 256]}
    as_list: true
  concatenate:
    layer: Concatenate
    inputs: {x: [batch_size, 256, 256], y: [batch_size, 256, 256]}
    as_list: true
  dot:
    layer: Dot
    args: {axes: [2, 1]}
    inputs: {x: [batch_size, 256, 32], y: [batch_size, 32, 64]}
    as_list: true
  maximum:
    layer: Maximum
    inputs: {x: [batch_size, 256, 256], y: [batch_size, 256, 256]}
    as_list: true
  minimum:
    layer: Minimum
    inputs: {x: [batch_size, 256, 256], y: [batch_size, 256, 256]}
    as_list: true
  multiply:
    layer: Multiply
    inputs: {x: [batch_size, 256, 64], y: [batch_size, 256, 64]}
    as_list: true
  subtract:
    layer: Subtract
    inputs: {x: [batch_size, 256, 256], y: [batch_size, 256, 256]}
    as_list: true
