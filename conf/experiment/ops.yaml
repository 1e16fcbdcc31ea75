# @package _global_
# Shapes and attributes from PaddlePaddle/benchmark (api/tests, April 2020).
description: 27 common operators, each at one shape
benchmarks:
  abs:
    op: abs
    inputs: {x: {shape: [16, 10, 100, 100], range: [-1, 1]}}
  assign:
    op: assign
    inputs: {x: &block {shape: [10, 10, 100, 100], range: [0, 1]}}
  batch_norm:
    op: batch_norm
    inputs:
      x: {shape: [10, 32, 100, 100], range: [0, 1]}
      scale: {shape: [32], range: [0, 1]}
      bias: {shape: [32], range: [0, 1]}
    args: {epsilon: 0.001}
  cast:
    op: cast
    inputs: {x: {shape: [10, 10, 100, 100], range: [-10, 10]}}
    args: {to: float16}
  concat:
    op: concat
    inputs:
      x: {shape: [100, 200], range: [0, 1]}
      y: {shape: [100, 200], range: [0, 1]}
    args: {axis: 0}
  conv2d:
    op: conv2d
    inputs:
      x: {shape: [1, 1, 80, 1008], range: [0, 1]}
      w: {shape: [1, 1, 3, 32], range: [0, 1]}
    args: {stride: [1, 16], padding: [1, 8]}
  conv2d_transpose:
    op: conv2d_transpose
    inputs:
      x: {shape: [1, 1, 80, 63], range: [0, 1]}
      w: {shape: [1, 1, 3, 32], range: [0, 1]}
    args: {stride: [1, 16], padding: [1, 8]}
  dropout:
    op: dropout
    inputs: {x: *block}
    args: {rate: 0.2}
  elementwise_mul:
    op: elementwise_mul
    inputs:
      x: {shape: [50, 128, 1000], range: [0, 1]}
      y: {shape: [1, 128, 1000], range: [0, 1]}
  embedding:
    op: embedding
    inputs:
      table: {shape: [64, 128], range: [0, 1]}
      index: {shape: [10, 10], dtype: int64, range: [0, 64]}
  expand:  # writes 333 MB
    op: expand
    inputs: {x: {shape: [32, 807, 1], range: [0, 1]}}
    args: {repeats: [4, 1, 807]}
  fc:  # the source's constant weights would hide a transposed w from the check
    op: fc
    inputs:
      x: {shape: [16384, 4], range: [0, 1]}
      w: {shape: [4, 4], range: [0, 1]}
      b: {shape: [4], range: [0, 1]}
  gather:
    op: gather
    inputs:
      x: {shape: [10, 10, 100, 100], range: [-1, 1]}
      index: {shape: [4], dtype: int32, range: [0, 10]}
    args: {axis: 0}
  matmul:
    op: matmul
    inputs:
      x: {shape: [32, 128, 768], range: [0, 1]}
      y: {shape: [32, 768, 256], range: [0, 1]}
  one_hot:
    op: one_hot
    inputs: {index: {shape: [32, 128], dtype: int32, range: [0, 10]}}
    args: {depth: 10}
  pool2d:
    op: pool2d
    inputs: {x: *block}
    args: {type: avg, kernel: 3, stride: 3, padding: same}
  reduce_sum:
    op: reduce_sum
    inputs: {x: {shape: [32, 768], range: [0, 1]}}
    args: {axis: -1}
  reshape:
    op: reshape
    inputs: {x: {shape: [10, 32, 8, 1024], range: [0, 1]}}
    args: {shape: [10, 32, 32, 256]}
  sigmoid:
    op: sigmoid
    inputs: {x: *block}
  slice:
    op: slice
    inputs: {x: *block}
    args: {axes: [0, 1, 2, 3], starts: [0, 1, 1, 0], ends: [3, 8, 50, 30]}
  softmax:
    op: softmax
    inputs: {x: {shape: [16, 10, 100], range: [0, 1]}}
    args: {axis: -1}
  softmax_with_cross_entropy:
    op: softmax_with_cross_entropy
    inputs:
      logits: {shape: [128, 100], range: [0, 1]}
      labels: {shape: [128], dtype: int64, range: [0, 100]}
  split:
    op: split
    inputs: {x: *block}
    args: {sizes: [1, 2, 7], axis: 1}
  squeeze:
    op: squeeze
    inputs: {x: {shape: [1, 10, 100, 1, 100], range: [0, 1]}}
  stack:
    op: stack
    inputs: {x: *block, y: *block}
    args: {axis: 1}
  topk:
    op: topk
    inputs: {x: {shape: [16, 1000], range: [0, 1]}}
    args: {k: 5}
  transpose:
    op: transpose
    inputs: {x: *block}
    args: {perm: [2, 3, 0, 1]}
