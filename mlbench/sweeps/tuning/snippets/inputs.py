"""The lines that make `inputs`: the user's own values, or placeholders like those that were timed."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors

from mlbench.core import given
from mlbench.core.plan import Input
from mlbench.worker import FLOATS, Unsupported
from mlbench.worker.parts.snippet import Writer, filled, literal


def lines(inputs: Mapping[str, Input], writer: Writer) -> list[str]:
    """Each input has its dtype filled in."""
    imports: list[str] = []
    items = [
        f"{name!r}: {writer.tensor(_array(name, spec, imports), str(spec.dtype), len(spec.shape))}"
        for name, spec in inputs.items()
    ]
    return [*imports, filled("inputs = {", items, "}")]


def _array(name: str, spec: Input, imports: list[str]) -> str:
    dtype, shape = repr("float32" if spec.dtype == "bfloat16" else spec.dtype), spec.shape
    if spec.file:
        try:
            stored = given.read(spec.file, spec.key, name)
        except given.Unusable as error:
            raise Unsupported(str(error)) from error
        values = _shaped(_read(spec.file, spec.key, name, imports), stored.shape, shape)
        return f"np.array({values}, {dtype}, order='C')"
    if spec.value is not None:
        if not np.shape(spec.value):
            return f"np.full({shape}, {literal(spec.value)}, {dtype})"
        return f"np.array({_shaped(literal(spec.value), np.shape(spec.value), shape)}, {dtype}, order='C')"
    if spec.dtype not in FLOATS:
        low, high = map(math.ceil, spec.range or (0, 2))
        return f"np.random.randint({low}, {high}, {shape}, {dtype})"
    if spec.range:
        return f"np.random.uniform({spec.range[0]}, {spec.range[1]}, {shape}).astype({dtype})"
    return f"np.random.standard_normal({shape}).astype({dtype})"


def _read(path: str, key: str | None, name: str, imports: list[str]) -> str:
    """As `given.read` does."""
    suffix = Path(path).suffix.lower()
    if suffix == ".npy":
        return f"np.load({path!r})"
    if suffix == ".npz":
        with np.load(path) as arrays:
            return f"np.load({path!r})[{given.chosen_key(arrays.files, key, name)!r}]"
    with safetensors.safe_open(path, "numpy") as tensors:
        key = given.chosen_key(list(tensors.keys()), key, name)
        is_bfloat16 = tensors.get_slice(key).get_dtype() == "BF16"
    imports += ["import safetensors", *(["import ml_dtypes"] if is_bfloat16 else [])]
    return f"safetensors.safe_open({path!r}, 'numpy').get_tensor({key!r})"


def _shaped(values: str, stored: tuple[int, ...], shape: tuple[int, ...]) -> str:
    """As `given.shaped` does."""
    if stored == shape:
        return values
    return (
        f"{values}[:{shape[0]}]"
        if given.has_rows_for(stored, shape)
        else f"np.broadcast_to({values}, {shape})"
    )
