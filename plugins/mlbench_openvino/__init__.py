"""The OpenVINO backend. It reads ONNX models, so the controller exports a graph for it."""

from __future__ import annotations

from mlbench.worker import Backend, Job, Settings
from mlbench_onnx import OPERATORS, staging


class OpenVino(Backend):
    name = "openvino"
    aliases = ("ov",)
    modules = ("openvino",)
    packages = ("nncf", "onnx", "openvino")
    oldest = "2024.6.0"
    runtime_class = "mlbench_openvino.runtime:OpenVinoRuntime"
    compile = ("graph",)
    modes = ("infer", "eval")
    operators = OPERATORS.keys()
    applied_settings = (*Backend.applied_settings, "weights", "quantize", "autocast", "compile_options")

    def refusal(self, settings: Settings) -> str | None:
        if settings.view:
            return "openvino has no views, and always copies its outputs; use view=false"
        if settings.tf32:
            return "a CPU has no TF32; use tf32=false"
        if settings.dtype == "float64":
            return "openvino has no float64, and would compute in float32; use float32"
        if settings.autocast and settings.dtype != "float32":
            return "autocast is for a float32 model; use dtype=float32"
        if settings.autocast and settings.quantize != "none":
            return (
                "the unquantised parts of a quantised model stay in float32; use autocast=none or "
                "quantize=none"
            )
        return super().refusal(settings)

    def preload(self, job: Job) -> tuple[str, ...]:
        return ("mlbench_openvino.no_telemetry", *super().preload(job))

    def stage(self, job: Job) -> None:
        if job.graph is not None:
            staging.write_model(job.graph, job)


backend = OpenVino()
