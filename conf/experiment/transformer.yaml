# @package _global_
description: One transformer encoder block; try mode=infer,train
batch_size: 8
benchmarks:
  encoder:
    model: transformer
    args: {timesteps: 128, hidden_size: 256, heads: 4}
