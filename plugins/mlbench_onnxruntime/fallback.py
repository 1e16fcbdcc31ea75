"""The nodes of a user's file that ONNX Runtime leaves on the CPU, in a session for a GPU.

It puts arithmetic on shapes there on purpose, as the faster way (`GetCpuPreferredNodes` in its source).
It also puts there whatever has no GPU kernel, and that time must not pass for the GPU's.
"""

from __future__ import annotations

import math
from typing import Any, Sequence

from mlbench.worker import Unsupported
from mlbench.worker.parts.profiling import read_trace
from mlbench_onnxruntime.options import CPU

# ONNX Runtime's own limit for a tensor that it would rather handle on the CPU.
MOST_VALUES = 100
# What exporters compute sizes, axes and scales with.
SHAPE_OPERATORS = {
    *("Gather", "Slice", "Split", "Concat", "Squeeze", "Unsqueeze", "Reshape", "Transpose", "Identity"),
    *("Cast", "Add", "Sub", "Mul", "Div", "Mod", "Neg", "Floor", "Ceil", "Min", "Max", "Sqrt", "Pow"),
    *("Equal", "Less", "Greater", "Not", "And", "Or", "Where", "ReduceProd", "ReduceMin", "ReduceMax"),
    *("Shape", "Size", "ConstantOfShape", "Expand", "Range"),
}


def kernels(trace: str) -> list[dict[str, Any]]:
    """The arguments of a profile's events, for each node that ran."""
    return [args for _, category, args in read_trace(trace) if category == "Node" and "provider" in args]


def caveats(ran: Sequence[dict[str, Any]]) -> dict[str, str]:
    """A note on the shape operators among these `kernels`. Raises Unsupported if the CPU did more."""
    on_cpu = [kernel for kernel in ran if kernel["provider"] == CPU]
    uses_gpu = any(kernel["provider"] != CPU and not kernel["op_name"].startswith("Memcpy") for kernel in ran)
    if work := [kernel for kernel in on_cpu if not (uses_gpu and _works_on_shapes(kernel))]:
        raise Unsupported(f"onnxruntime would run {_names(work)} on the CPU, not the GPU; use device=cpu")
    note = f"ONNX Runtime works out shapes on the CPU ({_names(on_cpu)}), which is part of this time"
    return {"shapes_on_cpu": note} if on_cpu else {}


def _works_on_shapes(kernel: dict[str, Any]) -> bool:
    # Each tensor is given as {type: shape}. Shape and Size do not read their input's values.
    read = [] if kernel["op_name"] in ("Shape", "Size") else kernel["input_type_shape"]
    sizes = [math.prod(shape) for each in (*read, *kernel["output_type_shape"]) for shape in each.values()]
    return kernel["op_name"] in SHAPE_OPERATORS and max(sizes, default=0) <= MOST_VALUES


def _names(found: Sequence[dict[str, Any]]) -> str:
    return ", ".join(sorted({kernel["op_name"] for kernel in found}))
