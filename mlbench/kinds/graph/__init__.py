"""`graph`: a list of operators over named tensors."""
