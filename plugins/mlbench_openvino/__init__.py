"""The OpenVINO backend."""

from __future__ import annotations

from mlbench.worker import Backend


class OpenVino(Backend):
    name = "openvino"
    aliases = ("ov",)
    modules = ("openvino",)
    packages = ("nncf", "onnx", "openvino")
    compile = ("graph",)


backend = OpenVino()
