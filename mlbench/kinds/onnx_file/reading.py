"""Reading the signature of a .onnx file, without its external weights."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from mlbench.kinds.shared.signature import DTYPES, Axis, Port, Signature, Unsuitable
from mlbench.worker import FLOATS

# Exporters give these to axes that have nothing to do with each other.
NOT_NAMES = ("", "?", "None", "unk", "-1")
RANDOM = {
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Bernoulli",
    "Multinomial",
}
# Operators on quantised values, in ONNX and in ONNX Runtime's own domain.
QUANTISED = re.compile(
    r"(Deq|Q)uantize|DynamicQuant|QLinear|QOrdered|Q(Gemm|Attention|EmbedLayerNormalization|MoE)$"
    r"|(MatMul|Conv|Mul|ReduceSum)Integer|MatMul(NBits|Bnb4|FpQ4)|GatherBlockQuantized"
)
# The reference holds every weight in memory. This is about two ResNet-50s.
MOST_REFERENCE_WEIGHTS = 50_000_000


def read(path: Path) -> Signature:
    try:
        import onnx
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    except ModuleNotFoundError as error:
        install = f"{sys.executable} -m pip install onnx onnxruntime"
        raise Unsuitable(f"cannot be read without the onnx package. Install it with: {install}") from error
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise Unsuitable("is corrupt, or is not an ONNX model. Export or copy it again.") from error
    graph = model.graph
    if not (graph.node and graph.output and model.opset_import):
        raise Unsuitable("is incomplete, or is not an ONNX model. Export or copy it again.")

    graphs = [graph, *_subgraphs([graph, *model.functions])]
    nodes = [node for owner in (*graphs, *model.functions) for node in owner.node]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    tensors = [tensor for owner in graphs for tensor in owner.initializer]
    tensors += [attribute.t for attribute in attributes if attribute.HasField("t")]

    # Old files list their weights among the inputs.
    held = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: _port(value) for value in graph.input if value.name not in held}
    if not inputs:
        raise Unsuitable(
            "takes no inputs, so a runtime would compute it once, as it loads. Export it with inputs."
        )
    outputs = [_output_dtype(value) for value in graph.output if value.HasField("type")]
    ends = [*(port.dtype for port in inputs.values()), *outputs]
    made = [_dtype(attribute.i) for attribute in attributes if attribute.name in ("to", "dtype")]
    random = any(_is_random(node, graphs, nodes) for node in nodes)
    quantised = any(QUANTISED.match(node.op_type) for node in nodes)
    return Signature(
        inputs,
        _precision(tensors, ends),
        data=_data_files(tensors, path.parent),
        has_float16="float16" in {*ends, *made, *(_dtype(tensor.data_type) for tensor in tensors)},
        random=random,
        no_reference="its outputs are random" if random else _why_no_reference(quantised, tensors),
        outputs=tuple(value.name for value in graph.output),
        quantised=quantised,
    )


def _subgraphs(owners: Iterable[Any]) -> Iterator[Any]:
    """The bodies of If, Loop and Scan nodes, at any depth."""
    for owner in owners:
        bodies = [each.g for node in owner.node for each in node.attribute if each.HasField("g")]
        yield from bodies
        yield from _subgraphs(bodies)


def _dtype(element_type: int) -> str:
    import onnx

    known = element_type in onnx.TensorProto.DataType.values()
    name = onnx.TensorProto.DataType.Name(element_type).lower() if known else f"type {element_type}"
    return {"float": "float32", "double": "float64"}.get(name, name)


def _port(value: Any) -> Port:
    tensor = value.type.tensor_type
    dtype = _dtype(tensor.elem_type) if value.type.HasField("tensor_type") else value.type.WhichOneof("value")
    if dtype not in DTYPES:
        raise Unsuitable(f"has the input {value.name!r} ({dtype}). Only tensors of numbers can be used.")
    return Port(dtype, tuple(map(_axis, tensor.shape.dim)) if tensor.HasField("shape") else None)


def _output_dtype(value: Any) -> str:
    """That of its values, also inside a sequence, a map or an optional."""
    inner = value.type
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        inner = inner.map_type.value_type if kind == "map_type" else getattr(inner, kind).elem_type
    dtype = _dtype(inner.tensor_type.elem_type) if kind == "tensor_type" else kind
    if dtype not in (*DTYPES, "string"):
        raise Unsuitable(
            f"has the output {value.name!r} ({dtype}), whose values cannot be compared. Export it without "
            "that output."
        )
    return dtype


def _axis(dimension: Any) -> Axis:
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return dimension.dim_value
    return None if dimension.dim_param in NOT_NAMES else dimension.dim_param


def _precision(tensors: list[Any], ends: list[str]) -> str | None:
    """That of most of the matrices and filters, since a float16 model often has float32 inputs."""
    weights: Counter[str] = Counter()
    for tensor in tensors:
        if len(tensor.dims) >= 2:
            weights[_dtype(tensor.data_type)] += math.prod(tensor.dims)
    candidates = (*(dtype for dtype, _ in weights.most_common()), *ends)
    return next((dtype for dtype in candidates if dtype in FLOATS), None)


def _data_files(tensors: list[Any], folder: Path) -> tuple[str, ...]:
    needed: dict[str, int] = {}
    for tensor in tensors:
        if tensor.data_location == tensor.EXTERNAL:
            fields = {entry.key: entry.value for entry in tensor.external_data}
            location, extent = (
                fields.get("location", ""),
                [fields.get(key, "0") for key in ("offset", "length")],
            )
            if not all(number.isdecimal() for number in extent):
                raise Unsuitable(
                    f"is corrupt: the offset or length of {tensor.name!r} in {location!r} is not valid. "
                    "Export it again."
                )
            needed[location] = max(needed.get(location, 0), sum(map(int, extent)))
    for location, size in needed.items():
        file, relative = folder / location, PurePosixPath(location)
        if relative.is_absolute() or ".." in relative.parts:
            raise Unsuitable(f"keeps weights outside its folder, in {location!r}. Save them beside it.")
        if not file.is_file() or file.stat().st_size < size:
            raise Unsuitable(f"keeps weights in {location!r}, which is missing or cut short. Copy it too.")
    return tuple(sorted(needed))


def _is_random(node: Any, graphs: list[Any], nodes: list[Any]) -> bool:
    if node.op_type != "Dropout":
        return node.op_type in RANDOM
    if len(node.input) < 3 or not node.input[2]:
        return False
    # It drops values unless its third input, `training_mode`, is a constant False.
    name = node.input[2]
    constants = [tensor for graph in graphs for tensor in graph.initializer if tensor.name == name]
    constants += [n.attribute[0].t for n in nodes if n.op_type == "Constant" and name in n.output]
    return not constants or any(constants[0].raw_data) or any(constants[0].int32_data)


def _why_no_reference(quantised: bool, tensors: list[Any]) -> str | None:
    # A runtime may fuse its nodes into integer kernels that round otherwise than the standard does.
    if quantised:
        return "it is quantised"
    if sum(math.prod(tensor.dims) for tensor in tensors) > MOST_REFERENCE_WEIGHTS:
        return f"it has over {MOST_REFERENCE_WEIGHTS:,} weights"
    return None
