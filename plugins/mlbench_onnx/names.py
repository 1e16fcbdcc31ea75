"""The names and element types in an exported model."""

from mlbench.worker import Tensor

# The numbers of ONNX's TensorProto.DataType.
ELEMENT_TYPES = {"float32": 1, "int32": 6, "int64": 7, "float16": 10, "float64": 11, "bfloat16": 16}


def value_name(tensor: Tensor) -> str:
    """A tensor's name in the model. No generated name has this prefix."""
    return f"tensor:{tensor.name}"
