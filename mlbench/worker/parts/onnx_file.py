"""The part `onnx_file`: running a user's ONNX model as it was saved."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, Sequence

from mlbench.worker.messages import PeerGroup
from mlbench.worker.program import Program

__all__ = ["OnnxFile", "OnnxFilePart"]


@dataclass(frozen=True)
class OnnxFile:
    # With `quantize`, this is the file that the plugin's own `quantization` part wrote.
    path: str
    # The dtype of each input, in order, and the size of each symbolic axis.
    inputs: dict[str, str]
    axes: dict[str, int]
    # What the model computes in, and whether any of its tensors is float16.
    dtype: str | None
    has_float16: bool
    # Each call gives other outputs.
    random: bool
    # For the check: the name of each output, and what else an export must agree with.
    outputs: Sequence[str] = ()
    peers: PeerGroup = PeerGroup()


class OnnxFilePart(Protocol):
    def prepare(self, runtime: Any) -> Program:
        """`runtime.job.spec` is an OnnxFile. The evidence is `out.<index>`, in the file's order.

        `Program.compile_seconds` is the time from the file to a model that can be called.
        """
