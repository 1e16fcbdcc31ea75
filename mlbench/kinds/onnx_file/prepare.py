"""Having a backend prepare a saved ONNX model."""

from mlbench.worker import Program, Runtime, parts
from mlbench.worker.messages import PeerGroup
from mlbench.worker.parts.onnx_file import OnnxFile, OnnxFilePart


def prepare(runtime: Runtime, spec: OnnxFile) -> Program:
    program = parts.load(runtime.backend, OnnxFilePart).prepare(runtime)
    program.settings["dtype"] = spec.dtype
    program.output_names, program.load_seconds = list(spec.outputs), program.compile_seconds
    runtime.peers = spec.peers
    if spec.random:
        program.read = None
        runtime.peers = PeerGroup(
            None,
            unchecked="not checked: the model's outputs are random, so there is nothing fixed to compare",
        )
    return program
