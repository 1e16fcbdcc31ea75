# @package _global_
# The training sizes of Baidu Research's DeepBench (baidu-research/DeepBench), whose "vanilla" cell is rnn_relu.
# DeepBench skips the input's projection and these layers do not, so its published times are for less work.
# max_flops=3e9 runs the smallest ones.
description: DeepBench's 53 recurrent layers
benchmarks:
  vanilla:
    op: recurrent
    args: {cell: rnn_relu}
    inputs:
      x: [plain.steps, plain.batch, plain.units]
      w: {shape: [1, 1, plain.units, plain.units], range: &small [-0.02, 0.02]}  # keeps the gain of a step below 1
      r: {shape: [1, 1, plain.units, plain.units], range: *small}
      b: {shape: [1, 2, 1, plain.units], range: *small}
  lstm:
    op: recurrent
    args: {cell: lstm}
    inputs:
      x: [lstm.steps, lstm.batch, lstm.units]
      w: {shape: [1, 4, lstm.units, lstm.units], range: *small}
      r: {shape: [1, 4, lstm.units, lstm.units], range: *small}
      b: {shape: [1, 2, 4, lstm.units], range: *small}
  gru:
    op: recurrent
    args: {cell: gru}
    inputs:
      x: [gru.steps, gru.batch, gru.units]
      w: {shape: [1, 3, gru.units, gru.units], range: *small}
      r: {shape: [1, 3, gru.units, gru.units], range: *small}
      b: {shape: [1, 2, 3, gru.units], range: *small}
matrix:
  plain:
    - {units: 1760, batch: 16, steps: 50}
    - {units: 1760, batch: 32, steps: 50}
    - {units: 1760, batch: 64, steps: 50}
    - {units: 1760, batch: 128, steps: 50}
    - {units: 2048, batch: 16, steps: 50}
    - {units: 2048, batch: 32, steps: 50}
    - {units: 2048, batch: 64, steps: 50}
    - {units: 2048, batch: 128, steps: 50}
    - {units: 2560, batch: 16, steps: 50}
    - {units: 2560, batch: 32, steps: 50}
    - {units: 2560, batch: 64, steps: 50}
    - {units: 2560, batch: 128, steps: 50}
  lstm:
    - {units: 512, batch: 16, steps: 25}
    - {units: 512, batch: 32, steps: 25}
    - {units: 512, batch: 64, steps: 25}
    - {units: 512, batch: 128, steps: 25}
    - {units: 1024, batch: 16, steps: 25}
    - {units: 1024, batch: 32, steps: 25}
    - {units: 1024, batch: 64, steps: 25}
    - {units: 1024, batch: 128, steps: 25}
    - {units: 2048, batch: 16, steps: 25}
    - {units: 2048, batch: 32, steps: 25}
    - {units: 2048, batch: 64, steps: 25}
    - {units: 2048, batch: 128, steps: 25}
    - {units: 4096, batch: 16, steps: 25}
    - {units: 4096, batch: 32, steps: 25}
    - {units: 4096, batch: 64, steps: 25}
    - {units: 4096, batch: 128, steps: 25}
    - {units: 1536, batch: 8, steps: 50}
    - {units: 1536, batch: 16, steps: 50}
    - {units: 1536, batch: 32, steps: 50}
    - {units: 256, batch: 16, steps: 150}
    - {units: 256, batch: 32, steps: 150}
    - {units: 256, batch: 64, steps: 150}
  gru:
    - {units: 2816, batch: 32, steps: 1500}
    - {units: 2816, batch: 32, steps: 750}
    - {units: 2816, batch: 32, steps: 375}
    - {units: 2816, batch: 32, steps: 187}
    - {units: 2048, batch: 32, steps: 1500}
    - {units: 2048, batch: 32, steps: 750}
    - {units: 2048, batch: 32, steps: 375}
    - {units: 2048, batch: 32, steps: 187}
    - {units: 1536, batch: 32, steps: 1500}
    - {units: 1536, batch: 32, steps: 750}
    - {units: 1536, batch: 32, steps: 375}
    - {units: 1536, batch: 32, steps: 187}
    - {units: 2560, batch: 32, steps: 1500}
    - {units: 2560, batch: 32, steps: 750}
    - {units: 2560, batch: 32, steps: 375}
    - {units: 2560, batch: 32, steps: 187}
    - {units: 512, batch: 32, steps: 1}
    - {units: 1024, batch: 32, steps: 1500}
    - {units: 1024, batch: 64, steps: 1500}
