"""What a model computes in as it is written, and what OpenVINO makes of that."""

from __future__ import annotations

from typing import Any, Iterator

from mlbench.worker import Unsupported

NAMES = {"f64": "float64", "f32": "float32", "f16": "float16", "bf16": "bfloat16"}
# Nodes that only hold values or change their type, in a model and in a compiled one.
CARRIERS = {
    "Parameter",
    "Constant",
    "Result",
    "Convert",
    "ConvertLike",
    "Input",
    "Const",
    "Output",
    "Reorder",
}


def on_inputs(model: Any) -> list[Any]:
    """The nodes that depend on the inputs' values. The others are computed once, as the model compiles."""
    found: dict[str, Any] = {}
    for node in model.get_ordered_ops():
        fed = any(value.get_node().get_name() in found for value in node.input_values())
        if node.get_type_name() == "Parameter" or (fed and node.get_type_name() != "ShapeOf"):
            found[node.get_name()] = node
    return list(found.values())


def kernels(compiled: Any) -> Iterator[dict[str, str]]:
    """What is known of each node of a compiled model, such as `layerType` and `runtimePrecision`."""
    for node in compiled.get_runtime_model().get_ordered_ops():
        facts = {key: value.astype(str) for key, value in node.get_rt_info().items()}
        yield {**facts, "name": node.get_friendly_name()}


def require_precision(model: Any, compiled: Any, precision: str) -> None:
    """Refuse a model of which a part would be computed in another type than it is written in."""
    nodes = on_inputs(model)
    computed = _floats([node for node in nodes if node.get_type_name() not in CARRIERS])
    if other := sorted(computed - {"float32", precision}):
        raise Unsupported(
            f"openvino would compute this model's {other[0]} part in {precision}; give the whole model "
            "one dtype, or use another backend"
        )
    # Beside floats, wide integers are indices. Here they are what is computed.
    made = {value.get_element_type().get_type_name() for node in nodes for value in node.outputs()}
    if not _floats(nodes) and made & {"i64", "u64"}:
        raise Unsupported("openvino would compute this model's 64-bit integers in int32; use int32")
    if "float32" not in _floats(nodes) and (widened := computed_in(compiled, "float32")):
        raise Unsupported(
            f"openvino would compute {', '.join(widened)} in float32 between casts; use float32"
        )


def computed_in(compiled: Any, dtype: str) -> list[str]:
    """The types of the kernels that run in this float type."""
    found = {k["layerType"] for k in kernels(compiled) if NAMES.get(k["runtimePrecision"]) == dtype}
    return sorted(found - CARRIERS)


def _floats(nodes: list[Any]) -> set[str]:
    values = (value for node in nodes for value in (*node.input_values(), *node.outputs()))
    types = {value.get_element_type().get_type_name() for value in values}
    return {NAMES[name] for name in types if name in NAMES}
