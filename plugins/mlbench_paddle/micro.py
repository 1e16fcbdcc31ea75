"""The set-up functions of `eager_overhead`. The runtime has made `device` the default one."""

import operator
from functools import partial
from typing import Any, Sequence

import paddle

from mlbench.worker import micro
from mlbench.worker.micro import Call, runs
from mlbench_paddle import compiler

UNMARKED_RUNS = "eager"
MULTIPLY = {"function": paddle.multiply, "operator": operator.mul}
MATMUL = {"function": paddle.matmul, "operator": operator.matmul}


def _product(x: Any, y: Any) -> Any:
    return paddle.matmul(x, y)


def create(device: str, source: str, element: str) -> Call:
    return partial(paddle.to_tensor, micro.one_value(source, element), getattr(paddle, element))


def multiply(device: str, level: str) -> Call:
    x = paddle.to_tensor(micro.vector())
    return partial(MULTIPLY[level], x, x)


def identity(device: str, taped: bool = False) -> Call:
    return partial(paddle.assign, paddle.to_tensor(micro.vector(), stop_gradient=not taped))


def gradient(device: str, of: str) -> Call:
    x, ones = paddle.to_tensor(micro.vector(), stop_gradient=False), paddle.ones([2])
    if of == "identity":
        return lambda: paddle.grad(paddle.assign(x), x, ones)
    return lambda: paddle.grad(x, x, ones)


def empty_tape(device: str) -> Call:
    def call() -> None:
        with paddle.enable_grad():
            pass

    return call


def matmul(device: str, shape: Sequence[int], level: str) -> Call:
    return partial(MATMUL[level], *map(paddle.to_tensor, micro.matrices(shape)))


@runs("graph")
def compiled_matmul(device: str, shape: Sequence[int]) -> Call:
    return partial(compiler.static(_product, cinn=False), *map(paddle.to_tensor, micro.matrices(shape)))


def _with_gradient(product: Any, shape: Sequence[int]) -> Call:
    x, ones = paddle.to_tensor(micro.matrices(shape)[0], stop_gradient=False), paddle.ones(shape)
    return lambda: paddle.grad(product(x, x), x, ones)


def matmul_gradient(device: str, shape: Sequence[int]) -> Call:
    return _with_gradient(paddle.matmul, shape)


@runs("graph")
def compiled_matmul_gradient(device: str, shape: Sequence[int]) -> Call:
    return _with_gradient(compiler.static(_product, cinn=False), shape)


@runs("graph")
def dispatch(device: str, keywords: bool = False, signature: bool = False) -> Call:
    specs = [paddle.static.InputSpec([], "float32") for _ in micro.NAMES] if signature else None
    function = paddle.jit.to_static(micro.empty, input_spec=specs, backend=None, full_graph=True)
    return micro.dispatching(function, partial(paddle.zeros, []), keywords)


def variable_matmul(device: str, shape: Sequence[int], taped: bool = False) -> Call:
    start = paddle.nn.initializer.Assign(micro.matrices(shape)[0])
    variable = paddle.create_parameter(shape, "float32", default_initializer=start)
    paddle.set_grad_enabled(taped)
    return partial(paddle.matmul, variable, variable)
