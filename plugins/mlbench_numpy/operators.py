"""From mlbench's operators to NumPy's calls."""

from __future__ import annotations

from functools import partial
from operator import itemgetter, methodcaller
from typing import Sequence

import numpy as np

from mlbench.worker import Function, Node
from mlbench.worker.entries import Table, by_name, fixed, joining
from mlbench_numpy import arithmetic, images, recurrent


def _index(node: Node, axes: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> tuple[slice, ...]:
    index = [slice(None)] * len(node.inputs[0].shape)
    for axis, start, end in zip(axes, starts, ends):
        index[axis] = slice(start, end)
    return tuple(index)


def _matmul(node: Node) -> Function:
    forms: dict[tuple[bool, bool], Function] = {
        (False, False): np.matmul,
        (True, False): lambda x, y: x.swapaxes(-1, -2) @ y,
        (False, True): lambda x, y: x @ y.swapaxes(-1, -2),
        (True, True): lambda x, y: x.swapaxes(-1, -2) @ y.swapaxes(-1, -2),
    }
    return forms[node.args["transpose_x"], node.args["transpose_y"]]


def _split(node: Node) -> Function:
    ends = np.cumsum(node.args["sizes"]).tolist()
    parts = [_index(node, [node.args["axis"]], [start], [end]) for start, end in zip([0, *ends], ends)]
    if not node.copy:
        return itemgetter(*parts)
    return np.ndarray.copy if len(parts) == 1 else lambda x: [x[part].copy() for part in parts]


def _slice(node: Node) -> Function:
    index = _index(node, **node.args)
    return (lambda x: x[index].copy()) if node.copy else itemgetter(index)


def _pad(node: Node) -> Function:
    axes, before, shape = node.args["axes"], node.args["before"], node.outputs[0].shape
    inside = _index(node, axes, before, [n + node.inputs[0].shape[axis] for axis, n in zip(axes, before)])

    def call(x: np.ndarray) -> np.ndarray:
        y = np.zeros(shape, x.dtype)
        y[inside] = x
        return y

    return call


def _transpose(node: Node) -> Function:
    perm = node.args["perm"]
    return (lambda x: x.transpose(perm).copy()) if node.copy else methodcaller("transpose", perm)


def _reshape(node: Node) -> Function:
    shape = node.outputs[0].shape
    # Copying first makes the reshape free; the other way round, a strided input would be copied twice.
    return (lambda x: x.copy().reshape(shape)) if node.copy else methodcaller("reshape", shape)


def _expand(node: Node) -> Function:
    shape = node.outputs[0].shape
    if shape == node.inputs[0].shape:
        return _reshape(node)
    # One broadcast copy. np.tile copies once for each axis.
    pairs = list(zip(node.args["repeats"], node.inputs[0].shape))
    narrow = tuple(n for _, length in pairs for n in (1, length))
    wide = tuple(n for pair in pairs for n in pair)
    return lambda x: np.broadcast_to(x.reshape(narrow), wide).copy().reshape(shape)


def _topk(node: Node) -> Function:
    k = node.args["k"]

    def call(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        top = np.argpartition(x, -k)[..., -k:]
        indices = np.take_along_axis(top, np.take_along_axis(x, top, -1).argsort()[..., ::-1], -1)
        return np.take_along_axis(x, indices, -1), indices

    return call


def _one_hot(node: Node) -> Function:
    shape, dtype = node.outputs[0].shape, node.outputs[0].dtype
    starts = np.arange(0, np.prod(shape), shape[-1])

    def call(index: np.ndarray) -> np.ndarray:
        y = np.zeros(shape, dtype)
        y.reshape(-1)[starts + index.ravel()] = 1
        return y

    return call


OPERATORS: Table = {
    **by_name(images.conv2d, images.conv2d_transpose, images.pool2d),
    "matmul": _matmul,
    **fixed(fc=arithmetic.fc, assign=methodcaller("copy"), embedding=partial(np.ndarray.take, axis=0)),
    **by_name(arithmetic.attention, arithmetic.gelu, arithmetic.dropout, arithmetic.softmax),
    **by_name(arithmetic.batch_norm, arithmetic.group_norm, arithmetic.layer_norm, arithmetic.rms_norm),
    **fixed(elementwise_add=np.add, elementwise_sub=np.subtract, elementwise_mul=np.multiply),
    **fixed(abs=np.abs, tanh=np.tanh, sigmoid=arithmetic.sigmoid, silu=arithmetic.silu),
    "relu": lambda node: partial(np.maximum, np.dtype(node.inputs[0].dtype).type(0)),
    "cast": lambda node: methodcaller("astype", node.args["to"], copy=node.copy),
    "reduce_sum": lambda node: partial(arithmetic.summing(node), **node.args),
    "reduce_mean": lambda node: methodcaller("mean", **node.args),
    "softmax_with_cross_entropy": arithmetic.cross_entropy,
    "concat": partial(joining, np.concatenate),
    "stack": partial(joining, np.stack),
    "split": _split,
    "slice": _slice,
    "pad": _pad,
    "transpose": _transpose,
    "reshape": _reshape,
    "squeeze": _reshape,
    "expand": _expand,
    "gather": lambda node: partial(np.ndarray.take, axis=node.args["axis"]),
    "one_hot": _one_hot,
    "topk": _topk,
    **recurrent.OPERATORS,
}
