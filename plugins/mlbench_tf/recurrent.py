"""Recurrent layers in TensorFlow: unrolled, in tf.while_loop, or by BlockLSTM or cuDNN."""

from __future__ import annotations

from functools import partial
from typing import Any, Sequence

import tensorflow as tf

from mlbench.worker import Function, recurrence
from mlbench.worker.recurrence import Kernel, Layer, Pair
from mlbench_tf.kernels import Kernels

CUDNN_MODES = {"rnn": "rnn_tanh", "rnn_relu": "rnn_relu", "lstm": "lstm", "gru": "gru"}


def _addmm(c: Any, a: Any, b: Any) -> Any:
    # Graph mode fuses a bias into the product.
    return tf.nn.bias_add(tf.matmul(a, b), c) if c.shape.rank == 1 else tf.matmul(a, b) + c


CALLS = recurrence.Calls(
    sigmoid=tf.sigmoid,
    tanh=tf.tanh,
    relu=tf.nn.relu,
    addmm=_addmm,
    transpose=tf.transpose,
    reshape=tf.reshape,
    split=partial(tf.split, axis=1),
    concat=tf.concat,
    stack=tf.stack,
    unstack=tf.unstack,
    flip=partial(tf.reverse, axis=[0]),
    sum=partial(tf.reduce_sum, axis=0),
    take=tf.gather,
    zeros=lambda shape, like: tf.zeros(shape, like.dtype),
    arange=lambda count, like: tf.range(count, dtype=like.dtype),
    cast=lambda x, like: tf.cast(x, like.dtype),
)


def _while_loop(step: Function, state: tuple[Any, ...], sequence: Any) -> Pair:
    steps = sequence.shape[0]
    items = tf.TensorArray(sequence.dtype, steps).unstack(sequence)
    outputs = tf.TensorArray(sequence.dtype, steps, element_shape=state[0].shape)

    def body(t: Any, state: tuple[Any, ...], outputs: Any) -> tuple[Any, ...]:
        state = step(state, items.read(t))
        return t + 1, state, outputs.write(t, state[0])

    # XLA needs the bound, to size what the gradient keeps.
    _, state, outputs = tf.while_loop(
        lambda t, *_: t < steps, body, (0, state, outputs), maximum_iterations=steps
    )
    return outputs.stack(), state


def _block_lstm(layer: Layer) -> Kernel:
    """BlockLSTMV2 has our order of gates, but its registered gradient assumes BlockLSTM's order."""

    def reordered(x: Any) -> Any:
        i, f, g, o = tf.split(x, 4)
        return tf.concat([i, g, f, o], 0)

    def one_way(x: Any, weights: Sequence[Any], h: Any) -> Pair:
        w, r, input_bias, hidden_bias = weights
        no_peephole = tf.zeros([layer.hidden], x.dtype)
        y = tf.raw_ops.BlockLSTM(
            seq_len_max=layer.steps,
            x=x,
            cs_prev=tf.zeros_like(h),
            h_prev=h,
            w=tf.transpose(reordered(tf.concat([w, r], 1))),
            b=reordered(input_bias + hidden_bias),
            wci=no_peephole,
            wcf=no_peephole,
            wco=no_peephole,
            forget_bias=0.0,
            cell_clip=-1.0,
        ).h
        return y, y[-1]

    return recurrence.by_direction(layer, CALLS, one_way)


def _cudnn(layer: Layer, gradients: bool) -> Kernel:
    def kernel(x: Any, w: Any, r: Any, b: Any, h0: Any, lengths: Any) -> Pair:
        # Each direction's w and r, and then all the biases.
        matrices = tf.concat([tf.reshape(m, (layer.directions, -1)) for m in (w, r)], 1)
        call = tf.raw_ops.CudnnRNN
        if lengths is not None:
            call = partial(tf.raw_ops.CudnnRNNV3, sequence_lengths=tf.cast(lengths, tf.int32))
        result = call(
            input=x,
            input_h=h0,
            input_c=tf.zeros_like(h0),
            params=tf.concat([tf.reshape(matrices, [-1]), tf.reshape(b, [-1])], 0),
            rnn_mode=CUDNN_MODES[layer.cell],
            direction="bidirectional" if layer.directions == 2 else "unidirectional",
            is_training=gradients,
        )
        return result.output, result.output_h

    return recurrence.reversible(layer, CALLS, kernel)


def choose(kernels: Kernels, layer: Layer) -> Kernel:
    if layer.impl == "fused":
        return _cudnn(layer, kernels.gradients) if kernels.gpu else _block_lstm(layer)
    return recurrence.stepped(layer, CALLS, None if layer.impl == "unrolled" else _while_loop)
