"""The ONNX Runtime backend. The controller exports the graph, so the worker needs only `onnxruntime`."""

from __future__ import annotations

from mlbench.worker import Backend, Job, Settings
from mlbench_onnx import OPERATORS, staging


class OnnxRuntime(Backend):
    name = "onnxruntime"
    aliases = ("ort", "onnx")
    modules = ("onnxruntime",)
    packages = ("onnx", "onnx-ir", "onnxruntime")
    undeclared = {"onnxruntime<1.19": "numpy<2"}
    oldest = "1.17.0"
    runtime_class = "mlbench_onnxruntime.runtime:OrtRuntime"
    compile = ("graph",)
    modes = ("infer", "eval")
    devices = ("cpu", "cuda")
    operators = OPERATORS.keys()
    applied_settings = (*Backend.applied_settings, "weights", "quantize")
    llm_modules = ("onnxruntime_genai",)

    def refusal(self, settings: Settings) -> str | None:
        if settings.view:
            return "onnxruntime has no views, and always copies its outputs; use view=false"
        if settings.tf32 and settings.device == "cpu":
            return "a CPU has no TF32; use tf32=false"
        if settings.quantize == "int8" and settings.device != "cpu":
            return "onnxruntime's CUDA provider would compute an int8 model in floats; use device=cpu"
        return super().refusal(settings)

    def llm_refusal(self, settings: Settings) -> str | None:
        if settings.device != "cpu":
            return (
                "on a GPU, mlbench's way of feeding tokens to onnxruntime-genai would add copies to "
                "each step's time; use device=cpu"
            )
        if settings.dtype != "float32":
            return (
                f"onnxruntime-genai has no {settings.dtype} on a CPU; use dtype=float32, with or "
                "without `quantize`"
            )
        return None

    def stage(self, job: Job) -> None:
        if job.graph is not None:
            staging.write_model(job.graph, job)


backend = OnnxRuntime()
