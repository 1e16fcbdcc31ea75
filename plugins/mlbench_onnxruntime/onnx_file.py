"""Running a user's .onnx file as it is."""

from __future__ import annotations

from mlbench.worker import Program
from mlbench_onnxruntime.runtime import OrtRuntime


def prepare(runtime: OrtRuntime) -> Program:
    job, payload = runtime.job, runtime.job.payload
    return runtime.program(
        payload["path"],
        feed=lambda: {name: runtime.put(job.array(name), dtype) for name, dtype in payload["inputs"].items()},
        evidence=lambda found: {f"out.{i}": runtime.get(tensor) for i, tensor in enumerate(found.values())},
        has_float16=payload["has_float16"],
        axes=payload["axes"],
    )
