"""The set-up functions of `eager_overhead`. The runtime has hidden every GPU but `device`."""

import contextlib
import operator
from functools import partial
from typing import Any, Sequence

import tensorflow as tf

from mlbench.worker import micro
from mlbench.worker.micro import Call, runs

UNMARKED_RUNS = "eager"
MULTIPLY = {"function": tf.multiply, "operator": operator.mul}
MATMUL = {"function": tf.matmul, "operator": operator.matmul}

# Keeps a tape open for the whole process, so that no timed call enters or leaves it.
_open_tapes = contextlib.ExitStack()


def _tensor(array: Any) -> Any:
    # A constant is made on the host, and the first operator that reads it moves it.
    return tf.identity(tf.constant(array))


def _watch(tensor: Any) -> None:
    _open_tapes.enter_context(tf.GradientTape()).watch(tensor)


def _product(x: Any, y: Any) -> Any:
    return tf.matmul(x, y)


def _with_gradient(function: Any, x: Any) -> Call:
    ones = tf.ones_like(x)

    def call() -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x, ones)

    return call


def create(device: str, source: str, element: str) -> Call:
    make = partial(tf.constant, micro.one_value(source, element), tf.as_dtype(element))
    return make if device == "cpu" else lambda: tf.identity(make())


def multiply(device: str, level: str) -> Call:
    x = _tensor(micro.vector())
    return partial(tf.raw_ops.Mul, x=x, y=x) if level == "raw_op" else partial(MULTIPLY[level], x, x)


def identity(device: str, level: str = "function", taped: bool = False) -> Call:
    x = _tensor(micro.vector())
    if taped:
        _watch(x)
    return partial(tf.raw_ops.Identity, input=x) if level == "raw_op" else partial(tf.identity, x)


def identity_of_int(device: str) -> Call:
    return partial(tf.raw_ops.Identity, input=1)


def gradient(device: str, of: str) -> Call:
    return _with_gradient(tf.identity if of == "identity" else lambda x: x, _tensor(micro.vector()))


def empty_tape(device: str) -> Call:
    def call() -> None:
        with tf.GradientTape():
            pass

    return call


def matmul(device: str, shape: Sequence[int], level: str, asynchronous: bool = False) -> Call:
    x, y = map(_tensor, micro.matrices(shape))
    tf.config.experimental.set_synchronous_execution(not asynchronous)
    return partial(tf.raw_ops.MatMul, a=x, b=y) if level == "raw_op" else partial(MATMUL[level], x, y)


@runs("graph")
def compiled_matmul(device: str, shape: Sequence[int], asynchronous: bool = False) -> Call:
    x, y = map(_tensor, micro.matrices(shape))
    tf.config.experimental.set_synchronous_execution(not asynchronous)
    return partial(tf.function(_product, autograph=False), x, y)


def matmul_gradient(device: str, shape: Sequence[int]) -> Call:
    return _with_gradient(lambda x: tf.matmul(x, x), _tensor(micro.matrices(shape)[0]))


@runs("graph")
def compiled_matmul_gradient(device: str, shape: Sequence[int], asynchronous: bool = False) -> Call:
    tf.config.experimental.set_synchronous_execution(not asynchronous)
    square = tf.function(lambda x: tf.matmul(x, x), autograph=False)
    return _with_gradient(square, _tensor(micro.matrices(shape)[0]))


@runs("graph")
def dispatch(device: str, keywords: bool = False, signature: bool = False) -> Call:
    specs = [tf.TensorSpec(()) for _ in micro.NAMES] if signature else None
    function = tf.function(micro.empty, specs, autograph=False)
    return micro.dispatching(function, partial(_tensor, 0.0), keywords)


def _variable(shape: Sequence[int], taped: bool) -> tf.Variable:
    variable = tf.Variable(micro.matrices(shape)[0])
    if taped:
        _watch(variable)
    return variable


def variable_read(device: str, shape: Sequence[int], taped: bool = False) -> Call:
    return _variable(shape, taped).value


def variable_matmul(device: str, shape: Sequence[int], taped: bool = False) -> Call:
    variable = _variable(shape, taped)
    return partial(tf.matmul, variable, variable)
