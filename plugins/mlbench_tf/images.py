"""Convolution and pooling. Filters arrive as HWIO, and those of a transposed convolution as HWOI."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from mlbench.worker import Function, Node, geometry
from mlbench_tf.kernels import Kernels

NO_PADDING = ((0, 0), (0, 0))
ONES = (1, 1)


def conv2d(node: Node, kernels: Kernels) -> Function:
    x, w = node.inputs[:2]
    stride, dilation, groups = node.args["stride"], node.args["dilation"], node.args["groups"]
    stock_backward = kernels.stock(x.dtype) and kernels.gradients
    # tf.nn.convolution runs these with the undilated kernels, on blocks of the image.
    blocked = stock_backward and dilation != ONES and stride == ONES
    padding = _padding(node, node.args["padding"], x.shape, _reach(node))
    pad_first = not isinstance(padding, str) and (blocked or _needs_onednn(node, kernels))
    options = {
        "strides": geometry.per_axis(node, stride, 1),
        "padding": "VALID" if pad_first else padding,
        "data_format": geometry.data_format(node),
    }
    depthwise = groups > 1 and w.shape[2] == 1 and stride[0] == stride[1] and dilation == ONES
    convolve: Function
    if depthwise and not kernels.by_onednn(x.dtype):
        convolve = _depthwise(node, options)
    elif stock_backward:
        if blocked:
            convolve = partial(tf.nn.convolution, dilations=dilation, **options)
        else:
            convolve = _undilated(node, partial(tf.nn.conv2d, **options))
        convolve = _by_group(node, convolve)
    else:
        convolve = partial(tf.nn.conv2d, dilations=geometry.per_axis(node, dilation, 1), **options)
    # Graph mode would fuse `bias_add` into a plain kernel that has no groups.
    fuse = groups == 1 or not kernels.stock(x.dtype) or not node.channels_last
    if pad_first:
        return _with_bias(node, lambda x, w: convolve(tf.pad(x, padding), w), fuse)
    return _with_bias(node, convolve, fuse)


def conv2d_transpose(node: Node, kernels: Kernels) -> Function:
    # TensorFlow itself appends rows of zeros, but only fewer than a stride.
    sides = zip(node.args["stride"], node.args["padding"])
    beyond = geometry.per_axis(node, [max(1 - stride - after, 0) for stride, (_, after) in sides], 0)
    convolve = _transposed(
        node, kernels, tuple(size - rows for size, rows in zip(node.outputs[0].shape, beyond))
    )
    if not any(beyond):
        return _with_bias(node, convolve)
    widths = [[0, rows] for rows in beyond]
    return _with_bias(node, lambda x, w: tf.pad(convolve(x, w), widths))


def _transposed(node: Node, kernels: Kernels, result: tuple[int, ...]) -> Function:
    cropped = tuple((before, max(after, 0)) for before, after in node.args["padding"])
    padding = _padding(node, cropped, result, _reach(node))
    crop_after = not isinstance(padding, str) and _needs_onednn(node, kernels)
    shape = [size + sum(pair) for size, pair in zip(result, padding)] if crop_after else list(result)
    options = {
        "strides": geometry.per_axis(node, node.args["stride"], 1),
        "padding": "VALID" if crop_after else padding,
        "data_format": geometry.data_format(node),
    }
    if kernels.stock(node.inputs[0].dtype):
        shape[_channel(node)] //= node.args["groups"]
        convolve = partial(tf.nn.conv2d_transpose, output_shape=shape, **options)
        return _by_group(node, _undilated(node, convolve))
    dilations = geometry.per_axis(node, node.args["dilation"], 1)
    convolve = partial(tf.nn.conv2d_transpose, output_shape=shape, dilations=dilations, **options)
    if crop_after:
        corner = [before for before, _ in padding]
        return lambda x, w: tf.slice(convolve(x, w), corner, result)
    return convolve


def _needs_onednn(node: Node, kernels: Kernels) -> bool:
    """Whether only oneDNN's kernel supports the node. oneDNN is not used with explicit padding."""
    plain = node.channels_last and node.args.get("groups", 1) == 1 and node.args.get("dilation", ONES) == ONES
    return not plain and kernels.by_onednn(node.inputs[0].dtype)


def _depthwise(node: Node, options: dict[str, Any]) -> Function:
    shape = (*node.inputs[1].shape[:2], node.args["groups"], -1)
    return lambda x, w: tf.nn.depthwise_conv2d(x, tf.reshape(w, shape), **options)


def _by_group(node: Node, convolve: Function) -> Function:
    """A grouped convolution from a kernel that has no groups."""
    groups, channel = node.args["groups"], _channel(node)
    if groups == 1:
        return convolve

    def grouped(x: Any, w: Any) -> Any:
        return tf.concat(list(map(convolve, tf.split(x, groups, channel), tf.split(w, groups, 3))), channel)

    return grouped


def _undilated(node: Node, convolve: Function) -> Function:
    """A dilated convolution from a kernel that has no dilation, by putting zeros between the taps."""
    if node.args["dilation"] == ONES:
        return convolve
    (down, across), (height, width) = node.args["dilation"], node.inputs[1].shape[:2]
    taps = [[(row * down, column * across) for column in range(width)] for row in range(height)]
    reach = _reach(node)
    return lambda x, w: convolve(x, tf.scatter_nd(taps, w, (*reach, *w.shape[2:])))


def _with_bias(node: Node, convolve: Function, fuse: bool = True) -> Function:
    if len(node.inputs) == 2:
        return convolve
    if not fuse:
        return lambda x, w, b: convolve(x, w) + b
    order = geometry.data_format(node)
    return lambda x, w, b: tf.nn.bias_add(convolve(x, w), b, order)


def pool2d(node: Node, kernels: Kernels) -> Function:
    x, kernel, largest = node.inputs[0], node.args["kernel"], node.args["type"] == "max"
    padding = _padding(node, node.args["padding"], x.shape, kernel)
    pool = partial(
        tf.nn.max_pool2d if largest else tf.nn.avg_pool2d,
        ksize=geometry.per_axis(node, kernel, 1),
        strides=geometry.per_axis(node, node.args["stride"], 1),
        data_format=geometry.data_format(node),
    )
    if isinstance(padding, str):
        return partial(pool, padding=padding)
    if largest and (kernels.xla or _needs_onednn(node, kernels)):
        return lambda x: pool(tf.pad(x, padding, constant_values=-np.inf), padding="VALID")
    if largest:
        return partial(pool, padding=padding)
    # The zeros count towards this mean, so a factor for each window corrects it.
    factors = tf.constant(np.prod(kernel) / geometry.window_counts(node), x.dtype)
    return lambda x: pool(tf.pad(x, padding), padding="VALID") * factors


def _channel(node: Node) -> int:
    return 3 if node.channels_last else 1


def _reach(node: Node) -> tuple[int, ...]:
    """The height and width that a dilated filter covers."""
    return tuple(step * (size - 1) + 1 for step, size in zip(node.args["dilation"], node.inputs[1].shape))


def _padding(node: Node, padding: Any, image: tuple[int, ...], window: tuple[int, ...]) -> Any:
    """VALID or SAME where that is the same thing, since they have the fastest kernels, or else a list."""
    if padding == NO_PADDING:
        return "VALID"
    sides = zip(geometry.plane(node, image), node.args["stride"], window, padding)
    if all(_is_same(*side) for side in sides):
        return "SAME"
    return [list(pair) for pair in geometry.per_axis(node, padding, (0, 0))]


def _is_same(size: int, stride: int, window: int, padding: tuple[int, int]) -> bool:
    """Whether SAME gives the same windows. Padding that no window reaches does not count."""
    count = -(-size // stride)
    total = max((count - 1) * stride + window - size, 0)
    return padding[0] == total // 2 and (size + sum(padding) - window) // stride + 1 == count
