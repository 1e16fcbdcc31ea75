"""The model that the controller exports for the worker."""

from mlbench_onnx.staging import initializers, model_path, reordered, write_model

__all__ = ["initializers", "model_path", "reordered", "write_model"]
