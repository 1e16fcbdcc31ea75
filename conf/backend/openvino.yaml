# @package _global_
backend: openvino
