"""Running a user's .onnx file as it is."""

from __future__ import annotations

import mmap
from typing import Any, Callable

import numpy as np
import onnxruntime as ort

from mlbench.worker import Program
from mlbench.worker.parts.onnx_file import OnnxFile
from mlbench.worker.parts.onnx_outputs import as_array
from mlbench_onnxruntime.runtime import OrtRuntime

# The sizes of their results follow the values of their inputs.
SELECTING = (b"NonZero", b"NonMaxSuppression", b"Unique", b"Compress")
# How a protobuf starts the field `op_type` of a node. Its length follows.
OP_TYPE = b"\x22"


def prepare(runtime: OrtRuntime) -> Program:
    spec = runtime.job.spec
    assert isinstance(spec, OnnxFile)

    def feed() -> dict[str, Any]:
        return {name: runtime.put(runtime.job.array(name), dtype) for name, dtype in spec.inputs.items()}

    def fetch(output: Any) -> np.ndarray:
        return runtime.get(output) if isinstance(output, ort.OrtValue) else as_array(output)

    return runtime.program(
        spec.path,
        feed,
        evidence=lambda found: {f"out.{i}": fetch(output) for i, output in enumerate(found.values())},
        has_float16=spec.has_float16,
        axes=spec.axes,
        why_unbound=lambda session: _why_unbound(
            spec, session.get_outputs(), lambda: runtime.run_apart(spec.path, spec.axes, feed())
        ),
    )


def _why_unbound(spec: OnnxFile, declared: list[Any], run: Callable[[], list[Any]]) -> str | None:
    """Why one call's outputs cannot be the memory of the next call's, if so."""
    for output in declared:
        if not output.type.startswith("tensor(") or output.type == "tensor(string)":
            return f"{output.name} is a {output.type}, and making Python objects of it is part of the time"
    if not (spec.random or _selects(spec.path)):
        return None
    varying = [output for output in declared if not all(isinstance(size, int) for size in output.shape)]
    # An exporter that traces may have written down the sizes that its example happened to give.
    varying = varying or [output for output, found in zip(declared, run()) if found.shape() != output.shape]
    return f"the shape of {varying[0].name} may vary from call to call" if varying else None


def _selects(path: str) -> bool:
    """By the file's bytes, since a worker need not have the onnx package."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(OP_TYPE + bytes([len(name)]) + name) >= 0 for name in SELECTING)
