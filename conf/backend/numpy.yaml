# @package _global_
backend: numpy
