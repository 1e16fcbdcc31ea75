"""Shape arithmetic for backends that compose an operator from simpler calls. It takes arranged nodes."""

from __future__ import annotations

from typing import Any, Tuple

import numpy as np

from mlbench.worker.graph import Node

__all__ = [
    "ceil_padding",
    "data_format",
    "normalised",
    "output_padding",
    "pad_widths",
    "per_axis",
    "plane",
    "window_counts",
]

Shape = Tuple[int, ...]


def data_format(node: Node) -> str:
    return "NHWC" if node.channels_last else "NCHW"


def per_axis(node: Node, pair: Any, other: Any) -> list[Any]:
    """A value for each of an image's four axes: `pair` for height and width, and `other` for the rest."""
    return [other, *pair, other] if node.channels_last else [other, other, *pair]


def pad_widths(node: Node) -> list[tuple[int, int]]:
    """What a `pad` adds before and after each axis."""
    sides = dict(zip(node.args["axes"], zip(node.args["before"], node.args["after"])))
    return [sides.get(axis, (0, 0)) for axis in range(len(node.inputs[0].shape))]


def plane(node: Node, shape: Shape) -> Shape:
    """The height and width of one of an image operator's images."""
    return shape[1:3] if node.channels_last else shape[2:]


def window_counts(node: Node) -> np.ndarray:
    """How many pixels of the image each pooling window covers. It broadcasts against the output."""
    sizes, windows = plane(node, node.inputs[0].shape), plane(node, node.outputs[0].shape)
    covered = []
    for axis in range(2):
        starts = np.arange(windows[axis]) * node.args["stride"][axis] - node.args["padding"][axis][0]
        covered.append(np.minimum(starts + node.args["kernel"][axis], sizes[axis]) - np.maximum(starts, 0))
    counts = np.outer(*covered)
    if counts.min() == counts.max():
        return np.asarray(counts.max())
    return counts[:, :, None] if node.channels_last else counts


def ceil_padding(node: Node) -> Shape | None:
    """For a pooling with `ceil_mode`: the padding of height and width to give a framework's own `ceil_mode`.

    It is None unless rounding up is all it takes, since frameworks differ on a window that starts outside the
    image. The node's `padding` gives the same windows without `ceil_mode`.
    """
    if not node.args.get("ceil_mode"):
        return None
    sizes, windows = plane(node, node.inputs[0].shape), plane(node, node.outputs[0].shape)
    padding = tuple(before for before, _ in node.args["padding"])
    for axis in range(2):
        room = sizes[axis] + 2 * padding[axis] - node.args["kernel"][axis]
        if room < 0 or -(-room // node.args["stride"][axis]) + 1 != windows[axis]:
            return None
    return padding


def output_padding(node: Node) -> tuple[tuple[Shape, ...], Shape, Shape]:
    """For a transposed convolution: a padding that is not negative, and an `output_padding` below the stride.

    The third is the rows and columns of zeros to append to x first, where that is too little. The node's own
    `padding` has the `output_padding` taken off its ends already.
    """
    sides, added, zeros = [], [], []
    asked = node.args.get("output_padding", (0, 0))
    for (before, after), stride, size in zip(node.args["padding"], node.args["stride"], asked):
        zeros.append(max(-after, 0) // stride)
        after += zeros[-1] * stride
        added.append(max(min(size, stride - 1), -after))
        sides.append((before, after + added[-1]))
    return tuple(sides), tuple(added), tuple(zeros)


def normalised(node: Node) -> tuple[Shape, Shape, Shape]:
    """For a normalisation: the shape to give x, the axes of its statistics, and the shape to give scale."""
    shape, scale = node.inputs[0].shape, node.inputs[1].shape
    rank = len(shape)
    if node.op in ("layer_norm", "rms_norm"):
        return shape, tuple(range(rank - len(scale), rank)), scale
    channel = rank - 1 if node.channels_last else 1
    trailing = (1,) * (rank - 1 - channel)
    if node.op == "batch_norm":
        return shape, tuple(axis for axis in range(rank) if axis != channel), (*scale, *trailing)
    groups = (node.args["groups"], shape[channel] // node.args["groups"])
    axes = tuple(axis for axis in range(1, rank + 1) if axis != channel)
    return (*shape[:channel], *groups, *shape[channel + 1 :]), axes, (*groups, *trailing)
