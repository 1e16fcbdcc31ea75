# @package _global_
description: Chains of operators that a compiler can fuse; compare compile=eager,jit
batch_size: 512
benchmarks:
  swiglu:
    inputs: {gate: [batch_size, 2048], up: [batch_size, 2048]}
    graph:
      - {op: silu, in: [gate], out: opened}
      - {op: elementwise_mul, in: [opened, up], out: y}
  bias_gelu_residual_norm:
    inputs: {x: [batch_size, 1024], b: [1024], skip: [batch_size, 1024], scale: [1024], bias: [1024]}
    graph:
      - {op: elementwise_add, in: [x, b], out: shifted}
      - {op: gelu, in: [shifted], out: active, args: {approximate: true}}
      - {op: elementwise_add, in: [active, skip], out: summed}
      - {op: layer_norm, in: [summed, scale, bias], out: y}
  squared_distance:
    inputs: {x: [batch_size, 2048], y: [batch_size, 2048]}
    graph:
      - {op: elementwise_sub, in: [x, y], out: apart}
      - {op: elementwise_mul, in: [apart, apart], out: squares}
      - {op: reduce_sum, in: [squares], out: distance, args: {axis: 1}}
  dense_relu:
    inputs: {x: [batch_size, 256], w: [256, 1024], b: [1024]}
    graph:
      - {op: matmul, in: [x, w], out: product}
      - {op: elementwise_add, in: [product, b], out: shifted}
      - {op: relu, in: [shifted], out: y}
