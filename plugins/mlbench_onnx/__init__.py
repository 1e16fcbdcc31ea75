"""Our graphs as ONNX models, for the backends that run whole models.

Only `mlbench_onnx.export` imports `onnx`, so a worker can use the names here without that package.
"""

from mlbench_onnx.names import ELEMENT_TYPES, value_name
from mlbench_onnx.operators import OPERATORS

__all__ = ["ELEMENT_TYPES", "OPERATORS", "value_name"]
