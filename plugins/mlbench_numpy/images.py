"""Convolution and pooling, which NumPy has no call for: one matrix product, or one pass per tap."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from mlbench.worker import Function, Node


def _taps(
    kernel: Sequence[int], counts: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> list[Any]:
    """For each tap of a window, the index of the pixels that it meets."""

    def spans(axis: int) -> list[slice]:
        length = (counts[axis] - 1) * stride[axis] + 1
        starts = range(0, kernel[axis] * dilation[axis], dilation[axis])
        return [slice(start, start + length, stride[axis]) for start in starts]

    return [(..., rows, columns) for rows in spans(0) for columns in spans(1)]


def _padder(node: Node, fill: float = 0.0) -> Function:
    """np.pad does the same, with tens of microseconds of overhead."""
    (top, bottom), (left, right) = node.args["padding"]
    batch, channels, height, width = node.inputs[0].shape
    shape = (batch, channels, top + height + bottom, left + width + right)
    if shape == node.inputs[0].shape:
        return np.ascontiguousarray

    def pad(x: np.ndarray) -> np.ndarray:
        padded = np.full(shape, fill, x.dtype)
        padded[:, :, top : top + height, left : left + width] = x
        return padded

    return pad


def conv2d(node: Node) -> Function:
    batch, channels = node.inputs[0].shape[:2]
    filters, _, *kernel = node.inputs[1].shape
    shape, groups = node.outputs[0].shape, node.args["groups"]
    (step_down, step_across), (gap_down, gap_across) = node.args["stride"], node.args["dilation"]
    patches = (batch, channels, *kernel, *shape[2:])
    pad = _padder(node)

    def call(x: np.ndarray, w: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
        x = pad(x)
        image, plane, row, pixel = x.strides
        strides = (image, plane, row * gap_down, pixel * gap_across, row * step_down, pixel * step_across)
        columns = as_strided(x, patches, strides).reshape(batch, groups, -1, shape[2] * shape[3])
        y = np.matmul(w.reshape(groups, filters // groups, -1), np.ascontiguousarray(columns)).reshape(shape)
        if b is not None:
            y += b[:, None, None]
        return y

    return call


def conv2d_transpose(node: Node) -> Function:
    batch, channels, *image = node.inputs[0].shape
    kernel, shape, groups = node.inputs[1].shape[2:], node.outputs[0].shape, node.args["groups"]
    (top, bottom), (left, right) = node.args["padding"]
    canvas = (*shape[:2], top + shape[2] + max(bottom, 0), left + shape[3] + max(right, 0))
    taps = _taps(kernel, image, node.args["stride"], node.args["dilation"])

    def call(x: np.ndarray, w: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
        filters = w.reshape(groups, channels // groups, -1).swapaxes(1, 2)
        columns = np.matmul(filters, x.reshape(batch, groups, channels // groups, -1))
        columns = columns.reshape(batch, shape[1], len(taps), *image)
        y = np.zeros(canvas, x.dtype)
        for number, tap in enumerate(taps):
            y[tap] += columns[:, :, number]
        y = y[:, :, top : top + shape[2], left : left + shape[3]]
        return np.ascontiguousarray(y) if b is None else y + b[:, None, None]

    return call


def pool2d(node: Node) -> Function:
    first, *rest = _taps(node.args["kernel"], node.outputs[0].shape[2:], node.args["stride"], (1, 1))
    if node.args["type"] == "max":
        surround = _padder(node, -np.inf)

        def largest(x: np.ndarray) -> np.ndarray:
            x = surround(x)
            y = x[first].copy()
            for tap in rest:
                np.maximum(y, x[tap], out=y)
            return y

        return largest

    pad, dtype = _padder(node), node.inputs[0].dtype
    inside = np.pad(np.ones(node.inputs[0].shape[2:]), node.args["padding"])
    # A float16 sum loses small terms, so it is kept in float32, as np.mean keeps its own.
    accumulator = np.promote_types(dtype, np.float32)
    counts = np.sum([inside[tap] for tap in (first, *rest)], axis=0, dtype=accumulator)

    def mean(x: np.ndarray) -> np.ndarray:
        x = pad(x)
        y = x[first].astype(accumulator)
        for tap in rest:
            y += x[tap]
        y /= counts
        return y.astype(dtype, copy=False)

    return mean
