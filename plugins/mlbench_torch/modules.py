"""A user's torch.nn.Module."""

from __future__ import annotations

import math
from typing import Any, Callable, Sequence

import numpy as np
import torch

from mlbench.worker.parts.modules import Module
from mlbench_torch.runtime import TorchRuntime


class Adapter(Module):
    native = torch.nn.Module
    layouts = ("native", "nchw", "nhwc")
    seed = staticmethod(torch.manual_seed)

    def __init__(self, runtime: TorchRuntime, module: torch.nn.Module) -> None:
        super().__init__(runtime, module)
        self.device = runtime.device
        tables = (torch.nn.Embedding, torch.nn.EmbeddingBag)
        runtime.sparse_gradients = any(isinstance(m, tables) and m.sparse for m in module.modules())
        self._recurrences = [(m, m.dropout) for m in module.modules() if isinstance(m, torch.nn.RNNBase)]
        # channels_last breaks some modules (`view` fails on it), so `native` leaves the module as built.
        self.layout = "nhwc" if runtime.settings.layout == "nhwc" else "nchw"
        dtype = getattr(torch, runtime.settings.dtype)
        # `module.to(dtype)` would cast complex buffers too, and drop their imaginary parts.
        module.to(self.device)._apply(lambda t: t.to(dtype) if t.is_floating_point() else t)

    def put(self, array: np.ndarray, dtype: str) -> torch.Tensor:
        return self._arranged(self.runtime.put(array, dtype))

    def _arranged(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.runtime.settings.layout == "native" or tensor.ndim != 4:
            return tensor
        return tensor.to(memory_format=torch.channels_last) if self.layout == "nhwc" else tensor.contiguous()

    def build(self, call: Callable[[], Any]) -> None:
        if any(map(torch.nn.parameter.is_lazy, (*self.module.parameters(), *self.module.buffers()))):
            call()
        self.module._apply(self._arranged)

    def weights(self) -> list[Any]:
        return list(self.module.parameters())

    def is_trainable(self, weight: torch.Tensor) -> bool:
        return weight.requires_grad

    def fan_in(self, shape: Sequence[int]) -> int:
        return math.prod(shape[1:])

    def assign(self, weight: torch.Tensor, value: torch.Tensor) -> None:
        with torch.no_grad():
            weight.copy_(value)

    def snapshot(self) -> Callable[[], None]:
        saved = [
            (owner, name, buffer, buffer.detach().to("cpu", copy=True))
            for owner in self.module.modules()
            for name, buffer in owner.named_buffers(recurse=False)
        ]

        def restore() -> None:
            for owner, name, buffer, initial in saved:
                if not torch.equal(buffer.cpu(), initial):
                    self.assign(buffer, initial)
                # A module may have put another tensor in its place.
                setattr(owner, name, buffer)

        return restore

    def train(self, training: bool) -> None:
        self.module.train(training)
        if self.device.type == "cuda" and self.runtime.settings.mode in ("grad", "train"):
            # cuDNN differentiates a recurrence only in training mode.
            for layer, rate in self._recurrences:
                layer.training, layer.dropout = True, rate if training else 0.0

    def random_state(self) -> Any:
        state = torch.cuda.get_rng_state() if self.device.type == "cuda" else torch.get_rng_state()
        return state.numpy().tobytes()
