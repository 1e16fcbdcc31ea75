"""The set-up functions of `eager_overhead`. The runtime has made `device` the default one."""

import operator
from functools import partial
from typing import Any, Sequence

import jax
import jax.numpy as jnp

from mlbench.worker import micro
from mlbench.worker.micro import Call, runs

UNMARKED_RUNS = "eager"
MULTIPLY = {"function": jnp.multiply, "operator": operator.mul, "raw_op": jax.lax.mul}
MATMUL = {"function": jnp.matmul, "operator": operator.matmul, "raw_op": jax.lax.dot}


def create(device: str, source: str, element: str) -> Call:
    return partial(jnp.array, micro.one_value(source, element), jnp.dtype(element))


def multiply(device: str, level: str) -> Call:
    x = jnp.array(micro.vector())
    return partial(MULTIPLY[level], x, x)


def identity(device: str) -> Call:
    return partial(jnp.copy, jnp.array(micro.vector()))


def identity_of_int(device: str) -> Call:
    return partial(jnp.copy, 1)


def gradient(device: str, of: str) -> Call:
    function = jnp.copy if of == "identity" else lambda x: x
    x, ones = jnp.array(micro.vector()), jnp.ones(2)
    return lambda: jax.vjp(function, x)[1](ones)


def matmul(device: str, shape: Sequence[int], level: str) -> Call:
    return partial(MATMUL[level], *map(jnp.array, micro.matrices(shape)))


@runs("jit")
def compiled_matmul(device: str, shape: Sequence[int]) -> Call:
    return partial(jax.jit(lambda x, y: x @ y), *map(jnp.array, micro.matrices(shape)))


def _with_gradient(square: Any, shape: Sequence[int]) -> Call:
    x, ones = jnp.array(micro.matrices(shape)[0]), jnp.ones(shape)
    return lambda: jax.vjp(square, x)[1](ones)


def matmul_gradient(device: str, shape: Sequence[int]) -> Call:
    return _with_gradient(lambda x: jnp.matmul(x, x), shape)


@runs("jit")
def compiled_matmul_gradient(device: str, shape: Sequence[int]) -> Call:
    """As on the other backends, the product is compiled and is differentiated anew by every call."""
    return _with_gradient(jax.jit(lambda x: jnp.matmul(x, x)), shape)


@runs("jit")
def dispatch(device: str, keywords: bool = False, signature: bool = False) -> Call:
    function, zero = jax.jit(micro.empty), partial(jnp.zeros, ())
    if signature:
        # Compiling ahead of time is how JAX fixes a signature.
        function = micro.dispatching(function.lower, zero, keywords)().compile()
    return micro.dispatching(function, zero, keywords)


def variable_read(device: str, shape: Sequence[int]) -> Call:
    return partial(operator.getitem, jax.new_ref(jnp.array(micro.matrices(shape)[0])), ...)
