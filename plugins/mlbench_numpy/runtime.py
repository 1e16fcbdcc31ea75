"""NumPy in a worker."""

from __future__ import annotations

from typing import Any

import numpy as np

from mlbench.worker import Function, Node, Runtime, Unsupported
from mlbench_numpy.operators import OPERATORS

try:
    import threadpoolctl
except ImportError:
    threadpoolctl = None


class NumpyRuntime(Runtime):
    operators = OPERATORS

    def read_back(self) -> dict[str, Any]:
        return {"threads": _blas_threads(), "device": "cpu", "tf32": False}

    def put(self, array: np.ndarray, dtype: str) -> np.ndarray:
        _require(dtype)
        return np.array(array, dtype, order="C")

    def native(self, node: Node) -> Function:
        _require(node.outputs[0].dtype)
        return super().native(node)


def _require(dtype: str) -> None:
    if dtype == "bfloat16":
        raise Unsupported("NumPy has no bfloat16; use float32 or float16")


def _blas_threads() -> int | None:
    """None where it cannot be read: without threadpoolctl, or with a BLAS that it does not know."""
    if threadpoolctl is None:
        return None
    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    return max((pool["num_threads"] for pool in pools), default=None)
