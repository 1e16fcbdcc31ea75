"""Running a user's .onnx file as it is, or the .xml that `quantization` made of it."""

from mlbench.worker import Program
from mlbench.worker.parts.onnx_file import OnnxFile
from mlbench_openvino.runtime import OpenVinoRuntime


def prepare(runtime: OpenVinoRuntime) -> Program:
    spec = runtime.job.spec
    assert isinstance(spec, OnnxFile)
    return runtime.program(
        spec.path,
        feed=lambda: {
            name: runtime.put(runtime.job.array(name), dtype) for name, dtype in spec.inputs.items()
        },
        evidence=lambda found: {f"out.{i}": runtime.get(tensor) for i, tensor in enumerate(found)},
    )
