"""Each output of an ONNX model as one array of numbers, so that whatever runs the model can be compared."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

__all__ = ["as_array"]


def as_array(output: Any) -> np.ndarray:
    """`output` is an array, a list for a sequence, a dict for a map, or None for an absent optional."""
    if isinstance(output, dict):
        # ONNX's operators make maps of float32 only.
        return np.array([output[key] for key in sorted(output)], np.float32)
    if isinstance(output, list):
        items = [as_array(item) for item in output]
        if len({item.shape for item in items}) > 1:
            return np.concatenate([item.ravel() for item in items])
        return np.array(items)
    array = np.array([] if output is None else output)
    if array.dtype.kind in "OU":
        checksums = [zlib.crc32(str(text).encode()) for text in array.flat]
        return np.array(checksums, np.int64).reshape(array.shape)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
