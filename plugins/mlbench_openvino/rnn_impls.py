"""The values of `rnn_impl` that OpenVINO has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    scan = "openvino cannot convert the ONNX loop (Scan), since its body reads the weights from outside it"
    return {"fused": None, "loop": scan, "unrolled": None}
