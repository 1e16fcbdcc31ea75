# @package _global_
# Shapes and arguments are those of Keras's layer benchmark (keras-team/keras, benchmarks/layer_benchmark).
defaults:
  - keras_activation
  - keras_attention
  - keras_conv
  - keras_core
  - keras_merge
  - keras_normalization
  - keras_pooling
  - keras_random_rotation
  - keras_regularization
  - keras_reshaping
  - keras_rnn
  - _self_
description: 71 Keras layers in 11 families, on tf, jax and torch
