# @package _global_
backend: popart
