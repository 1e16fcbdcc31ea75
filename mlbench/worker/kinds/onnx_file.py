"""A saved ONNX model: preparing it on a backend that runs such files, and computing its reference."""

from __future__ import annotations

import os
import signal
from typing import Any

import numpy as np

from mlbench.worker.outcomes import Timeout
from mlbench.worker.program import Program
from mlbench.worker.runtime import Runtime

# The evaluator gives Softmax and BatchNormalization their newer meaning in older opsets too.
OLDEST_EVALUATED_OPSET = 14


def prepare(runtime: Runtime) -> Program:
    program: Program = runtime.backend.part("onnx_file").prepare(runtime)
    program.settings["dtype"] = runtime.job.payload["dtype"]
    return program


def reference(payload: dict[str, Any]) -> dict[str, str]:
    """Run the model in the `onnx` package's NumPy evaluator, and give the .npy file of each output."""

    def give_up(*_: object) -> None:
        raise Timeout(f"it took over {payload['seconds']:g} s of CPU time")

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, payload["seconds"])
    try:
        outputs = _evaluate(payload["path"], payload["arrays"])
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)

    files = {}
    for index, output in enumerate(map(np.asarray, outputs)):
        path = files[f"out.{index}"] = os.path.join(payload["folder"], f"reference{index}.npy")
        np.save(path, output.astype(np.float32) if output.dtype.name == "bfloat16" else output)
    return files


def _evaluate(path: str, arrays: dict[str, str]) -> list[Any]:
    import onnx
    from onnx.reference import ReferenceEvaluator

    model = onnx.load(path)
    if any(entry.domain == "" and entry.version < OLDEST_EVALUATED_OPSET for entry in model.opset_import):
        model = onnx.version_converter.convert_version(model, OLDEST_EVALUATED_OPSET)
    feed = {}
    for declared in model.graph.input:
        if declared.name in arrays:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
            feed[declared.name] = np.load(arrays[declared.name]).astype(dtype)
    return ReferenceEvaluator(model).run(None, feed)
