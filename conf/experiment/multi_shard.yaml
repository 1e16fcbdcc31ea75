# @package _global_
description: A chain of dense layers, to be split over devices with shards=1,2,4
batch_size: 1
benchmarks:
  multi_shard:
    model: multi_shard
    args: {hidden_size: 128, depth: 4}
