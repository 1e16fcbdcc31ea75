# @package _global_
# args.timesteps=200 gives the sizes of the LSTM benchmark in Graphcore's examples, which ran in float16.
description: Two stacked LSTM layers and a dense unit; an item is a sequence
benchmarks:
  lstm:
    model: lstm
