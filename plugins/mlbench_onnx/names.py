"""What an exported model calls things."""

from mlbench.worker import Tensor

# The numbers of ONNX's TensorProto.DataType.
ELEMENT_TYPES = {"float32": 1, "int32": 6, "int64": 7, "float16": 10, "float64": 11, "bfloat16": 16}


def value_name(tensor: Tensor) -> str:
    """A graph's tensor in the model. No name that the exporter makes up has this prefix."""
    return f"tensor:{tensor.name}"
