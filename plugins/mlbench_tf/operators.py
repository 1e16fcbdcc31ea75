"""From mlbench's operators to TensorFlow's calls."""

import math
import zlib
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from mlbench.worker import Function, Node, recurrence
from mlbench.worker.entries import Table, by_name, fixed
from mlbench_tf import images, norms, recurrent, shapes
from mlbench_tf.kernels import Kernels


def table(kernels: Kernels) -> Table:
    return {
        "conv2d": partial(images.conv2d, kernels=kernels),
        "conv2d_transpose": partial(images.conv2d_transpose, kernels=kernels),
        "pool2d": partial(images.pool2d, kernels=kernels),
        "matmul": _matmul,
        "fc": _fc,
        "attention": _attention,
        **by_name(norms.batch_norm, norms.rms_norm),
        "group_norm": norms.standardize,
        "layer_norm": norms.standardize,
        **fixed(elementwise_add=tf.add, elementwise_sub=tf.subtract, elementwise_mul=tf.multiply),
        **fixed(abs=tf.abs, relu=tf.nn.relu, sigmoid=tf.sigmoid, tanh=tf.tanh, silu=tf.nn.silu),
        "gelu": _gelu,
        "softmax": _softmax,
        **fixed(softmax_with_cross_entropy=_cross_entropy, embedding=tf.gather, assign=shapes.copy),
        "dropout": _dropout,
        "reduce_sum": lambda node: partial(tf.reduce_sum, **node.args),
        "reduce_mean": lambda node: partial(tf.reduce_mean, **node.args),
        "topk": lambda node: partial(tf.math.top_k, k=node.args["k"]),
        "gather": lambda node: partial(tf.gather, axis=node.args["axis"]),
        "one_hot": lambda node: partial(tf.one_hot, depth=node.args["depth"], dtype=node.outputs[0].dtype),
        **recurrence.table(recurrent.CALLS, partial(recurrent.choose, kernels)),
        **dict.fromkeys(shapes.CALLS, partial(shapes.moving, kernels=kernels)),
    }


def _matmul(node: Node) -> Function:
    if not (node.args["transpose_x"] or node.args["transpose_y"]):
        return tf.matmul
    return partial(tf.matmul, transpose_a=node.args["transpose_x"], transpose_b=node.args["transpose_y"])


def _fc(node: Node) -> Function:
    shape, result = node.inputs[0].shape, node.outputs[0].shape

    def dense(x: Any, w: Any, b: Any) -> Any:
        return tf.nn.bias_add(tf.matmul(x, w), b)

    if len(shape) == 2:
        return dense
    # Graph mode fuses the bias only into a product of matrices.
    rows = (-1, shape[-1])
    return lambda x, w, b: tf.reshape(dense(tf.reshape(x, rows), w, b), result)


def _attention(node: Node) -> Function:
    """TensorFlow has no fused attention."""
    query, scale = node.inputs[0], node.args["scale"]
    if not node.args["causal"]:
        return lambda q, k, v: tf.matmul(tf.nn.softmax(tf.matmul(q * scale, k, transpose_b=True)), v)
    steps = query.shape[2]
    mask = tf.constant(np.triu(np.full((steps, steps), -np.inf), 1), query.dtype)
    return lambda q, k, v: tf.matmul(tf.nn.softmax(tf.matmul(q * scale, k, transpose_b=True) + mask), v)


def _gelu(node: Node) -> Function:
    if node.inputs[0].dtype != "float64":
        return partial(tf.nn.gelu, approximate=node.args["approximate"])
    # TensorFlow's own call rounds its constants to float32.
    if node.args["approximate"]:
        slope = math.sqrt(2 / math.pi)
        return lambda x: 0.5 * x * (1 + tf.tanh(slope * (x + 0.044715 * x * tf.square(x))))
    factor = -math.sqrt(0.5)
    return lambda x: 0.5 * x * tf.math.erfc(x * factor)


def _softmax(node: Node) -> Function:
    if node.args["axis"] == len(node.inputs[0].shape) - 1:
        return tf.nn.softmax
    return partial(tf.nn.softmax, axis=node.args["axis"])


def _cross_entropy(logits: Any, labels: Any) -> Any:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


def _dropout(node: Node) -> Function:
    # A seed starts the operator's own stream, which goes on from call to call.
    return partial(tf.nn.dropout, rate=node.args["rate"], seed=zlib.crc32(node.outputs[0].name.encode()))
