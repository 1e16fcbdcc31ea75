# @package _global_
# torch.compile
backend: torch
compile: jit
