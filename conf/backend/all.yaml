# @package _global_
# The installed backends that can run the benchmark.
backend: all
