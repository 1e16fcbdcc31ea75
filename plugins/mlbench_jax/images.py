"""Convolution and pooling. Filters arrive as HWIO, and those of a transposed convolution as HWOI."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from mlbench.worker import HALVES, Function, Node, geometry


def conv2d(node: Node) -> Function:
    image = geometry.data_format(node)
    convolve = partial(
        lax.conv_general_dilated,
        window_strides=node.args["stride"],
        padding=node.args["padding"],
        rhs_dilation=node.args["dilation"],
        dimension_numbers=(image, "HWIO", image),
        feature_group_count=node.args["groups"],
    )
    return _with_bias(node, convolve)


def conv2d_transpose(node: Node) -> Function:
    """What `lax.conv_transpose` does, which itself has no groups."""
    image = geometry.data_format(node)
    groups = node.args["groups"]
    height, width, outputs, inputs = node.inputs[1].shape
    reaches = [dilation * (size - 1) for dilation, size in zip(node.args["dilation"], (height, width))]
    convolve = partial(
        lax.conv_general_dilated,
        window_strides=(1, 1),
        padding=[(reach - low, reach - high) for reach, (low, high) in zip(reaches, node.args["padding"])],
        lhs_dilation=node.args["stride"],
        rhs_dilation=node.args["dilation"],
        dimension_numbers=(image, "HWOI", image),
        feature_group_count=groups,
    )
    if groups == 1:
        return _with_bias(node, lambda x, w: convolve(x, lax.rev(w, (0, 1))))

    def grouped(x: Any, w: Any) -> Any:
        # The groups lie along the filter's input axis, and XLA wants them along its output axis.
        w = w.reshape(height, width, outputs, groups, inputs // groups).swapaxes(2, 3)
        return convolve(x, lax.rev(w.reshape(height, width, groups * outputs, -1), (0, 1)))

    return _with_bias(node, grouped)


def _with_bias(node: Node, convolve: Function) -> Function:
    if len(node.inputs) == 2:
        return convolve
    if node.channels_last:
        return lambda x, w, b: convolve(x, w) + b
    return lambda x, w, b: convolve(x, w) + b.reshape(-1, 1, 1)


def pool2d(node: Node) -> Function:

    # Only Python scalars as initial values select the differentiable forms of `reduce_window`.
    start, operation = (-np.inf, lax.max) if node.args["type"] == "max" else (0.0, lax.add)
    reduce = partial(
        lax.reduce_window,
        init_value=start,
        computation=operation,
        window_dimensions=tuple(geometry.per_axis(node, node.args["kernel"], 1)),
        window_strides=tuple(geometry.per_axis(node, node.args["stride"], 1)),
        padding=tuple(geometry.per_axis(node, node.args["padding"], (0, 0))),
    )
    if node.args["type"] == "max":
        return reduce
    counts = geometry.window_counts(node)
    dtype = node.inputs[0].dtype
    if dtype in HALVES:
        # XLA would round the running sum at every step.
        shares = jnp.asarray(1 / counts, jnp.float32)
        return lambda x: (reduce(x.astype(jnp.float32)) * shares).astype(dtype)
    shares = jnp.asarray(1 / counts, dtype)
    return lambda x: reduce(x) * shares
