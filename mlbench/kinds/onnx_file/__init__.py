"""`file`, for a saved ONNX model. Its spec is `parts.onnx_file.OnnxFile`, which plugins read."""
