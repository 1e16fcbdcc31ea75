# @package _global_
backend: tf
