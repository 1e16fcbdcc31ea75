"""Running a user's .onnx file as it is."""

from mlbench.worker import Program
from mlbench.worker.parts.onnx_file import OnnxFile
from mlbench_onnxruntime.runtime import OrtRuntime


def prepare(runtime: OrtRuntime) -> Program:
    spec = runtime.job.spec
    assert isinstance(spec, OnnxFile)
    return runtime.program(
        spec.path,
        feed=lambda: {
            name: runtime.put(runtime.job.array(name), dtype) for name, dtype in spec.inputs.items()
        },
        evidence=lambda found: {f"out.{i}": runtime.get(tensor) for i, tensor in enumerate(found.values())},
        has_float16=spec.has_float16,
        axes=spec.axes,
    )
