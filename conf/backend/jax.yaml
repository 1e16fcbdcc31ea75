# @package _global_
backend: jax
