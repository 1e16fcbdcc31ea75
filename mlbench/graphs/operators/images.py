"""Convolution and pooling, on NCHW images."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mlbench.graphs.operators.arguments import Argument, choice, count, flag, padding, pair
from mlbench.graphs.operators.record import Lane, Operator, always, lanes_except, size
from mlbench.graphs.operators.shapes import Fit, Shape, need, need_axes, need_divisor, need_shape
from mlbench.worker import Node

Pair = tuple[int, ...]
Padding = tuple[Pair, ...]

NCHW = "batch, channels, height, width"


def _reach(kernel: Pair, dilation: Pair) -> Pair:
    return tuple((k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True))


def _slide(image: Pair, reach: Pair, stride: Pair, padding: Any) -> tuple[Pair, Padding]:
    """The number of windows along each axis, and the padding as numbers."""
    if padding == "same":
        totals = [max(reach[i] - (image[i] - 1) % stride[i] - 1, 0) for i in (0, 1)]
        padding = tuple((total // 2, total - total // 2) for total in totals)
    padded = [image[i] + sum(padding[i]) for i in (0, 1)]
    need(
        all(padded[i] >= reach[i] for i in (0, 1)),
        f"a window of {list(reach)} does not fit the image, which is {padded} with its padding; "
        "use a larger image, more padding or a smaller window",
    )
    return tuple((padded[i] - reach[i]) // stride[i] + 1 for i in (0, 1)), padding


def _fit_conv(
    x: Shape, w: Shape, b: Shape | None = None, *, stride: Pair, padding: Any, dilation: Pair, groups: int
) -> Fit:
    need_axes("x", x, NCHW)
    need_axes("w", w, "out channels, in channels / groups, height, width")
    need(
        x[1] == w[1] * groups,
        f"x {list(x)} has {x[1]} channels, but w {list(w)} with groups={groups} takes {w[1] * groups}; "
        "images are written NCHW and filters OIHW",
    )
    need_divisor(groups, w[0], "filters of w", "args.groups")
    need_shape("b", b, w[:1])
    image, padding = _slide(x[2:], _reach(w[2:], dilation), stride, padding)
    return [(x[0], w[0], *image)], {"padding": padding}


def _conv(
    x: np.ndarray, w: np.ndarray, *, stride: Pair, padding: Padding, dilation: Pair, **_: Any
) -> np.ndarray:
    groups = x.shape[1] // w.shape[1]
    padded = np.pad(x, ((0, 0), (0, 0), *padding))
    windows = sliding_window_view(padded, _reach(w.shape[2:], dilation), axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    height, width = windows.shape[2:4]
    out = np.zeros((len(x), groups, len(w) // groups, height * width))
    # One image and one row of the filter at a time, to limit the memory of the copied windows.
    for row in range(w.shape[2]):
        taps = w[:, :, row].reshape(groups, len(w) // groups, -1)
        for image, result in zip(windows, out, strict=True):
            result += taps @ image[:, :, :, row].transpose(0, 3, 1, 2).reshape(groups, -1, height * width)
    return out.reshape(len(x), len(w), height, width)


def _conv_lanes(node: Node) -> Iterator[Lane]:
    count, groups = len(node.inputs), node.args["groups"]
    out_axis, in_axis = (0, 1) if node.op == "conv2d" else (1, 0)
    yield Lane((0, None, None)[:count], 0)
    if groups == 1:
        yield Lane((None, out_axis, 0)[:count], 1)
        yield Lane((1, in_axis, None)[:count], None)
    elif node.op == "conv2d" and node.inputs[1].shape[:2] == (groups, 1):
        yield Lane((1, 0, 0)[:count], 1)


def _conv_flops(node: Node) -> int:
    # Each output of a convolution, and each input of a transposed one, is multiplied by one whole filter.
    image = node.outputs[0] if node.op == "conv2d" else node.inputs[0]
    bias = size(node.outputs[0]) if len(node.inputs) == 3 else 0
    return 2 * size(image) * math.prod(node.inputs[1].shape[1:]) + bias


def _fit_transposed(
    x: Shape,
    w: Shape,
    b: Shape | None = None,
    *,
    stride: Pair,
    padding: Any,
    output_padding: Pair,
    dilation: Pair,
    groups: int,
) -> Fit:
    need_axes("x", x, NCHW)
    need_axes("w", w, "in channels, out channels / groups, height, width")
    need(
        x[1] == w[0],
        f"x {list(x)} has {x[1]} channels, but w {list(w)} takes {w[0]}; "
        "images are written NCHW and these filters IOHW",
    )
    need_divisor(groups, x[1], "channels of x", "args.groups")
    need_shape("b", b, (w[1] * groups,))
    reach = _reach(w[2:], dilation)
    fitted = {}
    if any(output_padding):
        key = "args.output_padding"
        need(
            padding != "same",
            "padding=same fixes the output's size; give padding as numbers, or no output_padding",
            key,
        )
        need(
            all(output_padding[i] < max(stride[i], dilation[i]) for i in (0, 1)),
            f"{list(output_padding)} must be less than the stride {list(stride)} "
            f"or the dilation {list(dilation)}",
            key,
        )
        padding = tuple((padding[i][0], padding[i][1] - output_padding[i]) for i in (0, 1))
        fitted["output_padding"] = output_padding
    if padding == "same":
        spare = [reach[i] - stride[i] for i in (0, 1)]
        padding = tuple((max(total, 0) // 2, total - max(total, 0) // 2) for total in spare)
    full = [(x[2 + i] - 1) * stride[i] + reach[i] for i in (0, 1)]
    image = [full[i] - sum(padding[i]) for i in (0, 1)]
    need(
        min(image) > 0,
        f"the padding crops away the whole output, which is {full} before cropping; use less padding",
        "args.padding",
    )
    return [(x[0], w[1] * groups, *image)], {"padding": padding, **fitted}


def _transposed(
    x: np.ndarray, w: np.ndarray, *, stride: Pair, padding: Padding, dilation: Pair, groups: int, **_: Any
) -> np.ndarray:
    batch, _, height, width = x.shape
    reach = _reach(w.shape[2:], dilation)
    full = [(x.shape[2 + i] - 1) * stride[i] + reach[i] for i in (0, 1)]
    ends = [full[i] - padding[i][1] for i in (0, 1)]
    out = np.zeros((batch, w.shape[1] * groups, *map(max, full, ends)))
    pixels = x.reshape(batch, groups, -1, height * width)
    for row, column in np.ndindex(w.shape[2:]):
        tap = w[:, :, row, column].reshape(groups, -1, w.shape[1]).transpose(0, 2, 1)
        reached = out[:, :, row * dilation[0] :: stride[0], column * dilation[1] :: stride[1]]
        reached[:, :, :height, :width] += (tap @ pixels).reshape(batch, -1, height, width)
    return out[:, :, padding[0][0] : ends[0], padding[1][0] : ends[1]]


def _rounded_up(size: int, kernel: int, stride: int, padding: Pair) -> Pair:
    """An axis's padding, with room at the end for the partial window that `ceil_mode` adds."""
    before, after = padding
    overhang = (kernel - before - size - after) % stride
    # As in PyTorch, the last window must start in the image or in the padding before it.
    return (before, after + overhang) if after + overhang < kernel else padding


def _fit_pool(x: Shape, *, kernel: Pair, stride: Pair | None, padding: Any, ceil_mode: bool, **_: Any) -> Fit:
    need_axes("x", x, NCHW)
    stride, fitted = stride or kernel, {}
    # `same` leaves no room for another window.
    if ceil_mode and padding != "same":
        written, padding = padding, tuple(map(_rounded_up, x[2:], kernel, stride, padding))
        fitted = {"ceil_mode": True} if padding != written else {}
    image, padding = _slide(x[2:], kernel, stride, padding)
    need(
        all(max(padding[i]) < kernel[i] for i in (0, 1)),
        f"the padding must be less than the kernel {list(kernel)}, or a window would cover only padding",
        "args.padding",
    )
    return [(*x[:2], *image)], {"stride": stride, "padding": padding, **fitted}


def _pool(x: np.ndarray, *, type: str, kernel: Pair, stride: Pair, padding: Padding, **_: Any) -> np.ndarray:
    def pooled(images: np.ndarray, combine: np.ufunc, outside: float) -> np.ndarray:
        images = np.pad(images, ((0, 0), (0, 0), *padding), constant_values=outside)
        for axis in (0, 1):
            windows = sliding_window_view(images, kernel[axis], axis=2)[:, :, :: stride[axis]]
            images = combine.reduce(np.moveaxis(windows, -1, 0).copy()).swapaxes(2, 3)
        return images

    if type == "max":
        return pooled(x, np.maximum, -np.inf)
    return pooled(x, np.add, 0) / pooled(np.ones_like(x[:1, :1]), np.add, 0)


def _convolution(
    name: str, fit: Callable[..., Fit], convolve: Callable[..., np.ndarray], summary: str, **folded: Argument
) -> Operator:
    def biased(x: np.ndarray, w: np.ndarray, b: np.ndarray | None = None, **args: Any) -> np.ndarray:
        images = convolve(x, w, **args)
        return images if b is None else images + b[:, None, None]

    arguments = {
        "stride": Argument(pair, 1),
        "padding": Argument(padding, 0),
        "dilation": Argument(pair, 1),
        "groups": count(1),
        **folded,
    }
    return Operator(
        name,
        ("x", "w", "b?"),
        fit,
        biased,
        arguments,
        _conv_flops,
        lanes=_conv_lanes,
        linear=always,
        multiplies=True,
        weights=("w", "b"),
        folded=tuple(folded),
        summary=summary,
    )


OPERATORS = (
    _convolution(
        "conv2d",
        _fit_conv,
        _conv,
        "A 2-D convolution, plus the bias `b`. `w` is [out, in / groups, height, width].",
    ),
    _convolution(
        "conv2d_transpose",
        _fit_transposed,
        _transposed,
        "A transposed 2-D convolution, plus the bias `b`. `w` is [in, out / groups, height, width]. "
        "`padding` is cropped from the output, and `same` makes the output `stride` times the input's size.",
        output_padding=Argument(lambda value: pair(value, 0), 0),
    ),
    Operator(
        "pool2d",
        ("x",),
        _fit_pool,
        _pool,
        {
            "type": choice("max", "avg"),
            "kernel": Argument(pair),
            "stride": Argument(pair, None, "the kernel"),
            "padding": Argument(padding, 0),
            "ceil_mode": Argument(flag, False),
        },
        flops=lambda node: size(node.outputs[0]) * math.prod(node.args["kernel"]),
        lanes=lanes_except([2, 3]),
        kinked=lambda node: node.args["type"] == "max",
        linear=lambda node: node.args["type"] == "avg",
        folded=("ceil_mode",),
        summary="The maximum or the average of each window. Neither counts the padding, "
        "which must be less than the kernel.",
    ),
)
