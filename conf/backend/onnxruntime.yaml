# @package _global_
backend: onnxruntime
