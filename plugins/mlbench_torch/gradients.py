"""A function's outputs and its vector-Jacobian product, through autograd."""

from __future__ import annotations

from typing import Any, Sequence

import torch

# autograd.grad imports this, and SymPy with it, on its first call. Here that is done before the fork.
import torch.fx.experimental.symbolic_shapes

from mlbench.worker import Function, leaves


def with_gradients(
    function: Function, count: int, wrt: Sequence[int], floats: Sequence[int], views: bool
) -> Function:
    """What `Runtime.backward` returns, for a function of `count` arguments.

    The gradient of a sum is a broadcast, and that of a reshape is a view of the cotangent: no data moves.
    Unless `views` are allowed, the first call finds such gradients and every call makes them dense.
    """
    grad, tensor = torch.autograd.grad, torch.Tensor
    to_copy: list[int] | None = [] if views else None

    def step(*args: Any) -> tuple[Any, Sequence[torch.Tensor]]:
        nonlocal to_copy
        result = function(*args[:count])
        sources = [args[index] for index in wrt]
        if type(result) is tensor and result.requires_grad:
            gradients = grad(result, sources, args[count], materialize_grads=True)
        else:
            outputs = leaves(result)
            gradients = _of_several([outputs[index] for index in floats], sources, args[count:])
        if to_copy is None:
            to_copy = [i for i, gradient in enumerate(gradients) if _is_view(gradient, args[count:])]
        if to_copy:
            gradients = list(gradients)
            for index in to_copy:
                gradients[index] = torch.empty_like(sources[index]).copy_(gradients[index])
        return result, gradients

    return step


def _of_several(outputs: list[Any], sources: list[Any], cotangents: Sequence[Any]) -> Sequence[torch.Tensor]:
    # Autograd refuses an output that depends on no source, such as a one-hot encoding.
    pairs = [pair for pair in zip(outputs, cotangents) if pair[0].requires_grad]
    if not pairs:
        return [torch.zeros_like(source) for source in sources]
    connected, seeds = zip(*pairs)
    return torch.autograd.grad(connected, sources, seeds, materialize_grads=True)


def _is_view(gradient: torch.Tensor, cotangents: Sequence[torch.Tensor]) -> bool:
    if gradient.is_sparse:
        return False
    memory = gradient.untyped_storage()
    if memory.nbytes() < gradient.numel() * gradient.element_size():
        return True
    return any(memory.data_ptr() == cotangent.untyped_storage().data_ptr() for cotangent in cotangents)
