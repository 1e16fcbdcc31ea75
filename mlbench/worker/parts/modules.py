"""The part `modules`: a framework's own kind of module, such as torch.nn.Module, for `factory`."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable, Protocol, Sequence

import numpy as np

from mlbench.worker import values
from mlbench.worker.graph import FLOATS
from mlbench.worker.runtime import Runtime

__all__ = ["Module", "ModulesPart"]

# Shape does not tell a bias from a scale or a variance, and these values suit all three.
VECTORS = (0.5, 1.0)


class Module:
    """A plugin subclasses it. The base class wraps a callable with no visible weights."""

    # The class of the framework's modules.
    native: Any = ()
    # The values of `layout` that it applies.
    layouts: tuple[str, ...] = ("native",)
    # For the record: the memory layout of its images, if known.
    layout: str | None = None

    def __init__(self, runtime: Runtime, module: Any) -> None:
        """Move the module to the job's device, dtype and layout."""
        self.runtime, self.module = runtime, module

    @staticmethod
    def seed(seed: int) -> None:
        """Seed the generator that constructors draw from."""

    def put(self, array: np.ndarray, dtype: str) -> Any:
        """`Runtime.put`, in the module's layout."""
        return self.runtime.put(array, dtype)

    def build(self, call: Callable[[], Any]) -> None:
        """Use `call` if the module makes some of its weights only when it is first called."""

    def weights(self) -> list[Any]:
        return []

    def is_trainable(self, weight: Any) -> bool:
        raise NotImplementedError

    def fan_in(self, shape: Sequence[int]) -> int:
        """How many values of a matrix or filter go into one output."""
        raise NotImplementedError

    def assign(self, weight: Any, value: Any) -> None:
        raise NotImplementedError

    def buffers(self) -> list[Any]:
        """The tensors that a call may change by itself, such as moving means."""
        return []

    def snapshot(self) -> Callable[[], None]:
        """A function that restores the buffers to their present values."""
        saved = [(tensor, tensor.numpy()) for tensor in self.buffers()]

        def restore() -> None:
            for tensor, initial in saved:
                self.assign(tensor, initial)

        return restore

    def train(self, training: bool) -> None:
        """Switch between the module's training and evaluation behaviour."""

    def random_state(self) -> Any:
        """A value that changes whenever the framework draws a random number, if it has one."""
        return None


class ModulesPart(Protocol):
    Adapter: type[Module]


def named_weights(module: Module) -> dict[str, Any]:
    """The float weights, as in `weight(64x32)#0`. Variants share shapes, but not names or their order."""
    counts: Counter[str] = Counter()
    named = {}
    for weight in module.weights():
        if module.runtime.dtype(weight) in FLOATS:
            shape = "x".join(map(str, weight.shape))
            named[f"weight({shape})#{counts[shape]}"] = weight
            counts[shape] += 1
    return named


def seed_weights(module: Module) -> None:
    runtime = module.runtime
    for name, weight in named_weights(module).items():
        shape, dtype = tuple(weight.shape), runtime.dtype(weight)
        if len(shape) < 2:
            drawn = values.draw(runtime.settings.seed, name, shape, dtype, VECTORS)
        else:
            scale = (module.fan_in(shape) or 1) ** -0.5
            drawn = values.draw(runtime.settings.seed, name, shape, dtype, scale=scale)
        module.assign(weight, runtime.put(drawn, dtype))
