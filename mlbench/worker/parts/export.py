"""The part `export`: a model of the framework's as an ONNX file, for the runtimes that run those."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator, Protocol, Sequence

from mlbench.worker.runtime import Function

__all__ = ["ExportPart", "Traceable"]


@dataclass(frozen=True)
class Traceable:
    # What holds the weights: the framework's own module, or any other callable.
    model: Any
    # It takes `inputs` by position, and gives a flat sequence of tensors and numbers.
    function: Function
    inputs: dict[str, Any]
    outputs: Sequence[str]


class ExportPart(Protocol):
    # The distributions whose versions decide the result. A cached export is made anew when one changes.
    PACKAGES: tuple[str, ...]

    def contents(self, model: Any) -> Iterator[Any]:
        """Buffers of bytes that tell this model from any with other layers or weights."""

    def export(self, traceable: Traceable, newest_opset: int, path: str) -> str:
        """Write it for inputs of these shapes, and say in a few words how. A Failure names the operator."""
