"""A function's outputs and its vector-Jacobian product, through paddle.grad."""

from __future__ import annotations

from typing import Any, Sequence

import paddle

from mlbench.worker import Function, leaves


def with_gradients(function: Function, count: int, wrt: Sequence[int], floats: Sequence[int]) -> Function:
    """What `Runtime.backward` returns, for a function of `count` arguments."""
    grad, tensor = paddle.grad, paddle.Tensor

    def step(*args: Any) -> tuple[Any, list[paddle.Tensor]]:
        result = function(*args[:count])
        sources = [args[index] for index in wrt]
        if type(result) is tensor and not result.stop_gradient:
            gradients = grad(result, sources, args[count], allow_unused=True)
        else:
            outputs = leaves(result)
            gradients = _of_several([outputs[index] for index in floats], sources, args[count:])
        for index, gradient in enumerate(gradients):
            if gradient is None:
                gradients[index] = paddle.zeros_like(sources[index])
        return result, gradients

    return step


def _of_several(outputs: list[Any], sources: list[Any], cotangents: Sequence[Any]) -> list[Any]:
    # Paddle refuses an output that depends on no source, such as a one-hot encoding.
    pairs = [pair for pair in zip(outputs, cotangents) if not pair[0].stop_gradient]
    if not pairs:
        return [None] * len(sources)
    connected, seeds = zip(*pairs)
    return paddle.grad(list(connected), sources, list(seeds), allow_unused=True)
