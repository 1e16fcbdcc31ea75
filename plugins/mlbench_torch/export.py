"""A torch module, or a Keras model on torch, as an ONNX file."""

from __future__ import annotations

import functools
import os
import re
import sys
import traceback
from typing import Any, Iterator

import torch

from mlbench.worker import Failure, Unavailable
from mlbench.worker.parts.export import Traceable

PACKAGES = ("torch", "onnx", "onnxscript", "onnx-ir")
# With attention as one operator, runtimes are faster. They lack some other kernels of that opset.
OPSET, ATTENTION_OPSET = 20, 23
ATTENTION = "scaled_dot_product"
NO_CONVERTER = re.compile(r"No ONNX function found for <OpOverload\(op='([^']+)'")
NODE = re.compile(r"target=torch\.ops\.([\w.]+)")
ESCAPE_CODE = re.compile(r"\x1b\[[\d;]*m")


class Traced(torch.nn.Module):
    def __init__(self, traceable: Traceable) -> None:
        super().__init__()
        self.model, self._function = traceable.model, traceable.function
        # Not `eval()`, which would reach into the model.
        self.training = False

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        outputs = self._function(*inputs)
        return tuple(each if torch.is_tensor(each) else torch.scalar_tensor(each) for each in outputs)


def _tensors(model: Any) -> list[torch.Tensor]:
    return [*model.parameters(), *model.buffers()] if isinstance(model, torch.nn.Module) else []


def contents(model: Any) -> Iterator[Any]:
    if isinstance(model, torch.nn.Module):
        yield " ".join(type(each).__name__ for each in model.modules()).encode()
    for tensor in _tensors(model):
        yield f"{tensor.dtype}{tensor.shape}".encode()
        yield tensor.detach().to_dense().flatten().contiguous().view(torch.uint8).numpy()


def export(traceable: Traceable, newest_opset: int, path: str) -> str:
    try:
        import onnxscript  # noqa: F401
    except ImportError as error:
        install = f"{sys.executable} -m pip install onnx onnxscript"
        raise Unavailable(f"exporting needs onnxscript ({error}). Install it with: {install}") from error
    inputs, opset = tuple(traceable.inputs.values()), min(OPSET, newest_opset)
    names = {"input_names": list(traceable.inputs), "output_names": list(traceable.outputs)}
    convert = functools.partial(torch.onnx.export, args=inputs, dynamo=True, verbose=False, **names)
    try:
        with torch.no_grad():
            made = convert(Traced(traceable), opset_version=opset)
            traced = made.exported_program
            if newest_opset >= ATTENTION_OPSET and any(
                ATTENTION in str(node.target) for node in traced.graph.nodes
            ):
                made, opset = convert(traced, opset_version=ATTENTION_OPSET), ATTENTION_OPSET
    except torch.onnx.OnnxExporterError as error:
        raise Failure(_cause(error)) from error
    # Weights go to a file of their own where they would pass protobuf's limit of 2 GiB.
    made.save(path)
    return f"torch.onnx.export, opset {opset}"


def _cause(error: BaseException) -> str:
    """The exporter's own message is a page of advice. What went wrong is at the end of the chain."""
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    text = "\n".join(map(str, chain))
    if lacking := NO_CONVERTER.search(text):
        return f"the exporter has no ONNX form of the operator {lacking[1]}"
    first = ESCAPE_CODE.sub("", str(chain[-1])).strip().partition("\n")[0][:300]
    own = os.path.dirname(torch.__file__) + os.sep
    frames = [
        each for each in traceback.extract_tb(chain[-1].__traceback__) if not each.filename.startswith(own)
    ]
    if node := NODE.search(text):
        return f"the exporter fails at the operator {node[1]}: {first}"
    place = (
        f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno} ({frames[-1].line})"
        if frames
        else ""
    )
    return f"torch.export cannot trace it{place}: {type(chain[-1]).__name__}: {first}"
