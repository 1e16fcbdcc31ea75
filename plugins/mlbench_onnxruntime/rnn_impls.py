"""The values of `rnn_impl` that ONNX Runtime has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    double = settings.device == "cpu" and layer.dtype == "float64"
    fused = "onnxruntime's recurrent kernels take no float64 on the CPU" if double else None
    return {"fused": fused, "loop": None, "unrolled": None}
