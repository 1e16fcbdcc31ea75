"""The set-up functions of `eager_overhead`."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, Sequence

import torch

# Importing the compiler takes seconds. Here that is done before the fork.
import torch._inductor.compile_fx

from mlbench.worker import micro
from mlbench.worker.micro import Call, runs

UNMARKED_RUNS = "eager"
aten = torch.ops.aten
MULTIPLY = {"function": torch.mul, "operator": operator.mul, "raw_op": aten.mul.Tensor}
IDENTITY = {"function": torch.clone, "raw_op": aten.clone.default}
MATMUL = {"function": torch.matmul, "operator": operator.matmul, "raw_op": aten.mm.default}


def _vector(device: str, watched: bool = False) -> torch.Tensor:
    return torch.tensor(micro.vector(), device=device, requires_grad=watched)


def _matrices(shape: Sequence[int], device: str) -> list[torch.Tensor]:
    return [torch.tensor(matrix, device=device) for matrix in micro.matrices(shape)]


def _compiled_matmul() -> Any:
    # A pool of compile workers would keep running while others are timed.
    torch._inductor.config.compile_threads = 1
    return torch.compile(lambda x, y: torch.matmul(x, y), fullgraph=True, dynamic=False)


def create(device: str, source: str, element: str) -> Call:
    value, dtype, where = micro.one_value(source, element), getattr(torch, element), torch.device(device)
    return partial(torch.tensor, value, dtype=dtype, device=where)


def multiply(device: str, level: str) -> Call:
    x = _vector(device)
    return partial(MULTIPLY[level], x, x)


def identity(device: str, level: str = "function", taped: bool = False) -> Call:
    return partial(IDENTITY[level], _vector(device, taped))


def gradient(device: str, of: str) -> Call:
    x, ones, grad = _vector(device, True), torch.ones(2, device=device), torch.autograd.grad
    if of == "identity":
        return lambda: grad(torch.clone(x), x, ones)
    return lambda: grad(x, x, ones)


def empty_tape(device: str) -> Call:
    def call() -> None:
        with torch.enable_grad():
            pass

    return call


def matmul(device: str, shape: Sequence[int], level: str) -> Call:
    return partial(MATMUL[level], *_matrices(shape, device))


@runs("jit")
def compiled_matmul(device: str, shape: Sequence[int]) -> Call:
    return partial(_compiled_matmul(), *_matrices(shape, device))


def _with_gradient(product: Any, device: str, shape: Sequence[int]) -> Call:
    x = _matrices(shape, device)[0].requires_grad_()
    ones, grad = torch.ones_like(x), torch.autograd.grad
    return lambda: grad(product(x, x), x, ones)


def matmul_gradient(device: str, shape: Sequence[int]) -> Call:
    return _with_gradient(torch.matmul, device, shape)


@runs("jit")
def compiled_matmul_gradient(device: str, shape: Sequence[int]) -> Call:
    return _with_gradient(_compiled_matmul(), device, shape)


def variable_matmul(device: str, shape: Sequence[int], taped: bool = False) -> Call:
    variable = torch.nn.Parameter(_matrices(shape, device)[0])
    torch.set_grad_enabled(taped)
    return partial(torch.matmul, variable, variable)
