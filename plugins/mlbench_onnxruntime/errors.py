"""The errors of ONNX Runtime that say something about the case."""

from __future__ import annotations

import re

from onnxruntime.capi import onnxruntime_pybind11_state as state

from mlbench.worker import Failure, OutOfMemory, Settings, Unsupported

NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)\(|Failed to find kernel for ([\w.]+)\(")
# The opset itself does not allow the operator this type.
NO_TYPE = re.compile(r"Type 'tensor\((\w+)\)' of input parameter .* of operator \((\w+)\) .* is invalid")
TOO_NEW = re.compile(
    r"Unsupported model IR version: \d+|Current official support for domain .* till opset \d+"
)
ON_CPU = "fallback to CPU EP has been explicitly disabled"
NO_MEMORY = re.compile(r"Failed to allocate memory for requested buffer|std::bad_alloc|out of memory")
# Running with an I/O binding reports every failure as a RuntimeError.
ERRORS = (state.Fail, state.NotImplemented, state.InvalidGraph, state.RuntimeException, RuntimeError)


def explain(error: Exception, settings: Settings) -> Failure | None:
    if not isinstance(error, ERRORS):
        return None
    message = str(error)
    if found := NO_KERNEL.search(message):
        operator = found[1] or found[2]
        return Unsupported(f"onnxruntime has no {operator} kernel for {settings.dtype} on {settings.device}")
    if found := NO_TYPE.search(message):
        return Unsupported(f"ONNX's {found[2]} does not take {found[1]} in this model's opset")
    if found := TOO_NEW.search(message):
        return Unsupported(f"the model is newer than this onnxruntime; upgrade it ({found[0]})")
    if ON_CPU in message:
        return Unsupported(f"onnxruntime would run part of this on the CPU and not on {settings.device}")
    if NO_MEMORY.search(message):
        return OutOfMemory(f"onnxruntime ran out of memory on {settings.device}; use smaller shapes")
    return None
