# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
description: Keras's recurrent layers and wrappers
batch_size: 20
benchmarks:
  conv_lstm1d:
    layer: ConvLSTM1D
    args: {filters: 16, kernel_size: 2}
    inputs: {x: [batch_size, 32, 256, 3]}
  conv_lstm2d:
    layer: ConvLSTM2D
    args: {filters: 16, kernel_size: 2}
    inputs: {x: [batch_size, 32, 32, 32, 3]}
  conv_lstm3d:
    layer: ConvLSTM3D
    args: {filters: 8, kernel_size: 2}
    inputs: {x: [batch_size, 8, 16, 16, 16, 3]}
  gru:
    layer: GRU
    args: {units: 32}
    inputs: {x: [batch_size, 256, 256]}
  lstm:
    layer: LSTM
    args: {units: 32}
    inputs: {x: [batch_size, 256, 256]}
  simple_rnn:
    layer: SimpleRNN
    args: {units: 32}
    inputs: {x: [batch_size, 256, 256]}
  bidirectional:
    layer: Bidirectional
    args: {layer: {layer: LSTM, args: {units: 32}}}
    inputs: {x: [batch_size, 256, 256]}
  time_distributed:
    layer: TimeDistributed
    args: {layer: {layer: Conv2D, args: {filters: 16, kernel_size: [3, 3]}}}
    inputs: {x: [batch_size, 10, 32, 32, 3]}
