"""Normalisations."""

import math
from typing import Any

import tensorflow as tf

from mlbench.worker import HALVES, Function, Node, geometry


def batch_norm(node: Node) -> Function:
    shape, dtype, epsilon = node.inputs[0].shape, node.inputs[0].dtype, node.args["epsilon"]
    if dtype == "float64":
        return standardize(node)  # The fused kernel has no float64.
    data_format = "NHWC" if node.channels_last or len(shape) == 2 else "NCHW"
    empty = tf.constant([], tf.float32)

    # The raw operator, because `fused_batch_norm` raises a small epsilon silently.
    def fused(x: Any, scale: Any, bias: Any) -> Any:
        return tf.raw_ops.FusedBatchNormV3(
            x=x,
            scale=scale,
            offset=bias,
            mean=empty,
            variance=empty,
            epsilon=epsilon,
            data_format=data_format,
        ).y

    def mixed(x: Any, scale: Any, bias: Any) -> Any:
        return fused(x, tf.cast(scale, tf.float32), tf.cast(bias, tf.float32))

    normalize = mixed if dtype in HALVES else fused
    if len(shape) == 4:
        return normalize
    image = (shape[0], 1, 1, shape[1]) if len(shape) == 2 else (*shape[:2], math.prod(shape[2:]), 1)
    return lambda x, scale, bias: tf.reshape(normalize(tf.reshape(x, image), scale, bias), shape)


def standardize(node: Node) -> Function:
    """Batch, group and layer normalisation. `tf.nn.moments` with `batch_normalization` makes more passes."""
    shape, axes, weights = geometry.normalised(node)
    original, epsilon = node.inputs[0].shape, node.args["epsilon"]

    def normalize(x: Any, scale: Any, bias: Any) -> Any:
        centred = x - tf.reduce_mean(x, axes, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axes, keepdims=True)
        return centred * (tf.math.rsqrt(variance + epsilon) * scale) + bias

    def reshaped(x: Any, scale: Any, bias: Any) -> Any:
        result = normalize(tf.reshape(x, shape), tf.reshape(scale, weights), tf.reshape(bias, weights))
        return tf.reshape(result, original)

    fits = (shape, weights) == (original, node.inputs[1].shape)
    return _widened(node, normalize if fits else reshaped)


def rms_norm(node: Node) -> Function:
    _, axes, _ = geometry.normalised(node)
    epsilon = node.args["epsilon"]

    def normalize(x: Any, scale: Any) -> Any:
        return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axes, keepdims=True) + epsilon) * scale

    return _widened(node, normalize)


def _widened(node: Node, normalize: Function) -> Function:
    """Half-precision statistics are kept in float32, as in Keras and in every fused kernel."""
    dtype = node.inputs[0].dtype
    if dtype not in HALVES:
        return normalize
    return lambda *inputs: tf.cast(normalize(*(tf.cast(tensor, tf.float32) for tensor in inputs)), dtype)
