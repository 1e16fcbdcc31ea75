"""Recurrent layers in Paddle: unrolled, in its while_loop, or by the kernel behind nn.LSTM and the like."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

import paddle
from paddle import _C_ops
from paddle.nn import functional

from mlbench.worker import Function, recurrence
from mlbench.worker.recurrence import Kernel, Layer, Pair

MODES = {"rnn": "RNN_TANH", "rnn_relu": "RNN_RELU", "lstm": "LSTM", "gru": "GRU"}

CALLS = recurrence.Calls(
    sigmoid=functional.sigmoid,
    tanh=paddle.tanh,
    relu=functional.relu,
    addmm=lambda c, a, b: paddle.matmul(a, b) + c,
    transpose=paddle.t,
    reshape=paddle.reshape,
    split=lambda x, count: paddle.split(x, count, 1),
    concat=paddle.concat,
    stack=paddle.stack,
    unstack=paddle.unbind,
    flip=lambda x: paddle.flip(x, 0),
    sum=lambda x: paddle.sum(x, 0),
    take=paddle.gather,
    zeros=lambda shape, like: paddle.zeros(shape, like.dtype),
    arange=lambda count, like: paddle.arange(count, dtype=like.dtype),
    cast=lambda x, like: x.astype(like.dtype),
)


def _while_loop(step: Function, state: tuple[Any, ...], sequence: Any) -> Pair:
    steps = sequence.shape[0]
    outputs = paddle.tensor.create_array(sequence.dtype)

    def body(t: Any, outputs: Any, *state: Any) -> list[Any]:
        state = step(state, sequence[t])
        paddle.tensor.array_write(state[0], t, outputs)
        return [t + 1, outputs, *state]

    start = paddle.zeros([], "int64")
    _, outputs, *last = paddle.static.nn.while_loop(lambda t, *_: t < steps, body, [start, outputs, *state])
    return paddle.stack(outputs).reshape([steps, *state[0].shape]), last


def _fused(layer: Layer) -> Kernel:
    mode, both_ways = MODES[layer.cell], layer.directions == 2
    dropout_state = paddle.empty([0], "uint8")

    def kernel(x: Any, w: Any, r: Any, b: Any, h0: Any, lengths: Any) -> Pair:
        parts = recurrence.directions(layer, CALLS, w, r, b)
        weights = [m for part in parts for m in part[:2]] + [bias for part in parts for bias in part[2:]]
        state = [h0, paddle.zeros_like(h0)] if mode == "LSTM" else [h0]
        lengths = None if lengths is None else lengths.astype("int32")
        inference = not paddle.is_grad_enabled()
        # No dropout, one layer, and a seed that only dropout reads.
        options = (0.0, both_ways, layer.width, layer.hidden, 1, mode, 0, inference)
        y, _, final = _C_ops.rnn(x, state, weights, lengths, dropout_state, *options)
        return y, final[0]

    return recurrence.reversible(layer, CALLS, kernel)


def _fused_each_way(layer: Layer) -> Kernel:
    fused = _fused(replace(layer, direction="forward", directions=1))

    def one_way(x: Any, weights: Sequence[Any], h: Any) -> Pair:
        w, r, *biases = weights
        y, final = fused(x, w, r, paddle.concat(biases), h.unsqueeze(0), None)
        return y, final.squeeze(0)

    return recurrence.by_direction(layer, CALLS, one_way)


def _kernel(layer: Layer) -> Kernel:
    if layer.impl in ("unrolled", "loop"):
        return recurrence.stepped(layer, CALLS, _while_loop if layer.impl == "loop" else None)
    if layer.directions == 2 and layer.masked and layer.initial:
        # Given all three, the kernel's gradient is wrong for the backward direction (Paddle 3.3).
        return _fused_each_way(layer)
    return _fused(layer)


OPERATORS = recurrence.table(CALLS, _kernel)
