"""Convolutions and pooling. PyTorch pads both sides of an axis alike, so uneven padding takes some care."""

from __future__ import annotations

import math

import torch
from torch.nn import functional

from mlbench.worker import Function, Node


def conv2d(node: Node) -> Function:
    stride, dilation, groups = node.args["stride"], node.args["dilation"], node.args["groups"]
    x, w = node.inputs[:2]
    even, extra = [], []
    for axis, (before, after) in enumerate(node.args["padding"]):
        span = dilation[axis] * (w.shape[2 + axis] - 1) + 1
        # With a stride, the last window may never reach the place where the two sides differ.
        if (x.shape[2 + axis] + 2 * before - span) // stride[axis] + 1 == node.outputs[0].shape[2 + axis]:
            after = before
        even.append(min(before, after))
        extra.append((before - even[-1], after - even[-1]))
    padding, widths = tuple(even), (*extra[1], *extra[0])

    if not any(widths):
        return lambda x, w, b=None: torch.conv2d(x, w, b, stride, padding, dilation, groups)

    def padded(x: torch.Tensor, w: torch.Tensor, b: torch.Tensor | None = None) -> torch.Tensor:
        return torch.conv2d(torch.constant_pad_nd(x, widths), w, b, stride, padding, dilation, groups)

    return padded


def conv2d_transpose(node: Node) -> Function:
    stride, dilation, groups = node.args["stride"], node.args["dilation"], node.args["groups"]
    even, added, kept = [], [], []
    asked = node.args.get("output_padding", (0, 0))
    for axis, (before, after) in enumerate(node.args["padding"]):
        # output_padding adds what was asked for, or less than one stride. Any other difference is sliced off.
        even.append(before if before - after <= max(asked[axis], stride[axis] - 1) else max(after, 0))
        added.append(max(even[-1] - after, 0))
        kept.append((before - even[-1], even[-1] - added[-1] - after))
    padding, output_padding = tuple(even), tuple(added)

    def call(x: torch.Tensor, w: torch.Tensor, b: torch.Tensor | None = None) -> torch.Tensor:
        return torch.conv_transpose2d(x, w, b, stride, padding, output_padding, groups, dilation)

    if not any(map(any, kept)):
        return call
    rows, columns = (slice(start, end or None) for start, end in kept)
    return lambda x, w, b=None: call(x, w, b)[:, :, rows, columns]


def pool2d(node: Node, device: torch.device) -> Function:
    kernel, stride = node.args["kernel"], node.args["stride"]
    (top, bottom), (left, right) = node.args["padding"]
    padding, widths = (top, left), (left, right, top, bottom)
    ceil_mode = _ceil_mode(node)

    if node.args["type"] == "max":
        if ceil_mode is None:
            return lambda x: torch.max_pool2d(torch.constant_pad_nd(x, widths, -math.inf), kernel, stride)
        return lambda x: torch.max_pool2d(x, kernel, stride, padding, 1, ceil_mode)
    if ceil_mode is not None:
        return lambda x: functional.avg_pool2d(x, kernel, stride, padding, ceil_mode, False)

    def with_zeros(x: torch.Tensor) -> torch.Tensor:
        return functional.avg_pool2d(torch.constant_pad_nd(x, widths), kernel, stride)

    share_of_image = with_zeros(torch.ones(1, 1, *node.inputs[0].shape[2:], dtype=torch.float64))
    correction = share_of_image.reciprocal().to(device, getattr(torch, node.inputs[0].dtype))
    return lambda x: with_zeros(x).mul_(correction)


def _ceil_mode(node: Node) -> bool | None:
    """The `ceil_mode` under which PyTorch's own padding gives the node's windows, if there is one."""
    befores = [before for before, _ in node.args["padding"]]
    axes = list(zip(node.inputs[0].shape[2:], node.args["kernel"], node.args["stride"], befores))
    if any(2 * before > kernel for _, kernel, _, before in axes):
        return None
    for ceil_mode in (False, True):
        if tuple(_windows(*axis, ceil_mode) for axis in axes) == node.outputs[0].shape[2:]:
            return ceil_mode
    return None


def _windows(size: int, kernel: int, stride: int, padding: int, ceil_mode: bool) -> int:
    count = (size + 2 * padding - kernel + (stride - 1 if ceil_mode else 0)) // stride + 1
    starts_outside = (count - 1) * stride >= size + padding
    return count - 1 if ceil_mode and starts_outside else count
