"""Recurrent layers in JAX: unrolled, or in lax.scan."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from mlbench.worker import Function, recurrence

CALLS = recurrence.Calls(
    sigmoid=jax.nn.sigmoid,
    tanh=jnp.tanh,
    relu=jax.nn.relu,
    addmm=lambda c, a, b: c + a @ b,
    transpose=jnp.transpose,
    reshape=jnp.reshape,
    split=lambda x, count: jnp.split(x, count, 1),
    concat=jnp.concatenate,
    stack=jnp.stack,
    unstack=jnp.unstack,
    flip=lambda x: jnp.flip(x, 0),
    sum=lambda x: jnp.sum(x, 0),
    take=lambda x, indices: jnp.take(x, indices, 0, mode="clip", unique_indices=True),
    zeros=lambda shape, like: jnp.zeros(shape, like.dtype),
    arange=lambda count, like: jnp.arange(count, dtype=like.dtype),
    cast=lambda x, like: x.astype(like.dtype),
)


def _scan(step: Function, state: tuple[Any, ...], sequence: Any) -> recurrence.Pair:
    def body(state: tuple[Any, ...], item: Any) -> recurrence.Pair:
        state = step(state, item)
        return state, state[0]

    state, outputs = lax.scan(body, state, sequence)
    return outputs, state


def _kernel(layer: recurrence.Layer) -> recurrence.Kernel:
    return recurrence.stepped(layer, CALLS, None if layer.impl == "unrolled" else _scan)


OPERATORS = recurrence.table(CALLS, _kernel)
