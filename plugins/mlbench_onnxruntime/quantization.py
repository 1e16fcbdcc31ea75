"""Quantising an ONNX file. The recipes are in `quantizers`, whose imports are slow."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from mlbench.worker import Unavailable
from mlbench.worker.parts.onnx_file import OnnxFile
from mlbench.worker.parts.quantization import Quantized

PACKAGES = ("onnx", "onnxruntime", "onnxruntime-gpu")


def quantize(
    runtime: Any, model: OnnxFile, samples: Sequence[Mapping[str, np.ndarray]], folder: str
) -> Quantized:
    feeds = [
        {name: np.asarray(sample[name], dtype) for name, dtype in model.inputs.items()} for sample in samples
    ]
    try:
        from mlbench_onnxruntime import quantizers

        return quantizers.quantize(model.path, runtime.settings.quantize, feeds, folder)
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"ONNX Runtime's quantiser needs {error.name}; install onnx, onnx-ir and a recent onnxruntime"
        ) from error
