"""OpenVINO in a worker: tensors, and infer requests whose inputs are set ahead."""

from __future__ import annotations

import functools
import re
import time
from typing import Any, Callable

import numpy as np
import openvino as ov
from openvino import _pyopenvino

from mlbench.worker import (
    Backend,
    Failure,
    Graph,
    Job,
    OutOfMemory,
    Program,
    Runtime,
    Unsupported,
    fetch_outputs,
)
from mlbench.worker.parts.onnx_outputs import as_array
from mlbench_onnx import staging
from mlbench_openvino import graphs, properties

# Before 2025 the opsets are in `openvino.runtime` only.
ops = ov.opset13 if hasattr(ov, "opset13") else ov.runtime.opset13
INT32 = np.iinfo(np.int32)
UNPACKED = (
    "its weights are passed as inputs, so OpenVINO cannot rearrange them ahead of time. In a saved "
    "model it does, which is often faster; to time that, use weights=constant"
)
NOT_FUSED = (
    "OpenVINO turned the fused layer into a loop over its steps, as it does if the weights are inputs. "
    "weights=constant may avoid that"
)

NO_RULE = re.compile(r"(?:No conversion rule found for|does not support the following ONNX) operations: (.+)")
NOT_CONVERTED = re.compile(r"-- (\S+) with a message:\n(.*?)(?:\n-- |\nSummary|\Z)", re.DOTALL)
# The same, as older releases put it.
NOT_TRANSLATED = re.compile(r"Errors during ONNX translation:.*?<Node\((\w+)\).*?>':\s*([^\n]+)", re.DOTALL)
NO_TENSOR = re.compile(r"Unsupported value_info type: (.+)")
NO_KERNEL = re.compile(r"Unsupported operation of type: (\w+)")
OUTSIDE = re.compile(r"Path '(.+?)' resolves to .* outside the base directory")
NO_MEMORY = re.compile(r"Failed to allocate \d+ bytes|std::bad_alloc")


class OpenVinoRuntime(Runtime):
    holds_weights = True

    def __init__(self, backend: Backend, job: Job) -> None:
        super().__init__(backend, job)
        if refusal := backend.refusal(self.settings):
            raise Unsupported(refusal)
        self.core = ov.Core()
        self.properties = properties.chosen(
            self.settings, self.core.get_property("CPU", "SUPPORTED_PROPERTIES")
        )
        # Only a compiled model tells what became of the properties, so this one stands in until the real one.
        x = ops.parameter([1], ov.Type.f32)
        try:
            self.compile(ov.Model([ops.result(x)], [x]))
        except (RuntimeError, TypeError) as error:
            if not self.settings.compile_options:
                raise
            raise Unsupported(
                f"openvino does not take these compile_options: {_cause(str(error))}"
            ) from error

    def compile(self, model: Any) -> None:
        self.compiled = self.core.compile_model(model, "CPU", self.properties)
        properties.require_applied(self.compiled, self.settings)

    def read_back(self) -> dict[str, Any]:
        threads = self.compiled.get_property(properties.THREADS)
        found = {"threads": threads, "device": "cpu", "tf32": False, "compile": "graph"}
        if self.settings.autocast:
            found["autocast"] = graphs.NAMES[self.compiled.get_property(properties.PRECISION).get_type_name()]
        return found

    def put(self, array: np.ndarray, dtype: str) -> Any:
        if dtype in ("int64", "uint32", "uint64") and ((array < INT32.min) | (array > INT32.max)).any():
            raise Unsupported(
                f"openvino narrows {dtype} to int32, which cannot hold these values; give the input a "
                "smaller `range`, or use another backend"
            )
        if dtype == "bfloat16":
            tensor = ov.Tensor(ov.Type.bf16, array.shape)
            # The values are already rounded, so the lower half of each float32 is zero.
            tensor.data.view(np.uint16)[...] = np.asarray(array, np.float32).view(np.uint32) >> 16
        else:
            tensor = ov.Tensor(np.dtype(dtype), array.shape)
            tensor.data[...] = array
        return tensor

    def get(self, tensor: Any) -> np.ndarray:
        # Always a copy: the next call writes over an output.
        if not isinstance(tensor, ov.Tensor):
            return np.array(tensor)
        if tensor.element_type == ov.Type.string:
            return as_array(tensor.str_data)
        if self.dtype(tensor) == "bfloat16":
            return np.asarray(tensor.data.view(np.uint16).astype(np.uint32) << 16, np.uint32).view(np.float32)
        return np.array(tensor.data)

    def dtype(self, tensor: Any) -> str:
        if not isinstance(tensor, ov.Tensor):
            return super().dtype(tensor)
        # NumPy has no bfloat16, so its bits are shown as float16.
        return "bfloat16" if tensor.element_type == ov.Type.bf16 else str(tensor.data.dtype)

    def explain(self, error: Exception) -> Failure | None:
        message = str(error)
        if found := NO_RULE.search(message) or NO_KERNEL.search(message):
            return Unsupported(f"openvino has no operator {found[1].strip()}; try backend=onnxruntime")
        if found := NO_TENSOR.search(message):
            return Unsupported(
                f"openvino has only tensors, and {found[1].strip()} is a map or a sequence; use "
                "backend=onnxruntime"
            )
        if found := NOT_CONVERTED.search(message) or NOT_TRANSLATED.search(message):
            return Unsupported(f"openvino cannot convert this {found[1]}: {_cause(found[2])}")
        if found := OUTSIDE.search(message):
            return Unsupported(
                f"openvino follows no symbolic link out of a model's folder; copy {found[1]} into that folder"
            )
        if NO_MEMORY.search(message):
            return OutOfMemory("openvino ran out of memory; use smaller shapes")
        return None

    def session(self, graph: Graph) -> Program:
        staging.require_runnable(graph, self.settings)
        if any(node.op == "dropout" for node in graph.nodes):
            raise Unsupported(
                "openvino is for inference only, and has no dropout; use a backend that trains, such as torch"
            )
        # The model has each output once.
        places = {tensor: place for place, tensor in enumerate(dict.fromkeys(graph.outputs))}
        load = functools.partial(
            self.program,
            feed=lambda: staging.feed(self, graph),
            evidence=lambda found: fetch_outputs(self, graph, [found[places[t]] for t in graph.outputs]),
        )
        program = staging.load(self.job, graph, load, NO_RULE)
        if self.settings.cache == "warm" and staging.packable(graph):
            program.caveats["weights"] = UNPACKED
        fused = any(node.args.get("rnn_impl") == "fused" for node in graph.nodes)
        if fused and any(kernel["layerType"] == "TensorIterator" for kernel in graphs.kernels(self.compiled)):
            program.notes.append(NOT_FUSED)
        return program

    def program(
        self,
        path: str,
        feed: Callable[[], dict[str, Any]],
        evidence: Callable[[list[Any]], dict[str, np.ndarray]],
    ) -> Program:
        """Run a model's file on what `feed` makes. `evidence` gets the outputs in the file's order."""
        tensors = feed()
        start = time.perf_counter()
        model = self.core.read_model(path)
        if any(port.partial_shape.is_dynamic for port in model.inputs):
            model.reshape({name: ov.PartialShape(tensor.shape) for name, tensor in tensors.items()})
        self.compile(model)
        compiled = self.compiled

        def request(inputs: dict[str, Any]) -> tuple[Any, ...]:
            made = compiled.create_infer_request()
            made.set_tensors(inputs)
            # No further inputs, outputs as views and not copies, and no strings to decode.
            return made, {}, True, False

        args = request(tensors)
        compile_seconds = time.perf_counter() - start
        precision = properties.precision(self.settings)
        graphs.require_precision(model, compiled, precision)

        def read(_: Any, called: tuple[Any, ...]) -> dict[str, np.ndarray]:
            return evidence(called[0].output_tensors)

        program = Program(
            # The public method only sorts out its arguments for this one.
            _pyopenvino.InferRequest.infer,
            args,
            evidence=lambda result: read(result, args),
            read=read,
            compile_seconds=compile_seconds,
            fresh_args=lambda: request(feed()),
        )
        if self.settings.autocast and not graphs.computed_in(compiled, precision):
            program.notes.append(
                f"OpenVINO chose {precision} for none of its operators, so `autocast` had no effect"
            )
        return program


def _cause(message: str) -> str:
    """Each layer of OpenVINO puts its own file and line before the message."""
    return message.strip().splitlines()[-1]
