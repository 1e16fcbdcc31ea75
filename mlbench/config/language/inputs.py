"""A benchmark's inputs: shapes, dtypes and ranges in all their spellings."""

import math
import re
from typing import Any

import numpy as np

from mlbench.config.language.names import PATH
from mlbench.config.reading.parsing import scalar
from mlbench.core.plan import Input
from mlbench.errors import Invalid, only_known, unknown
from mlbench.settings import DTYPE_SPELLINGS
from mlbench.worker import FLOATS

DTYPES = (*FLOATS, "int8", "int16", "int32", "int64", "uint8", "bool")
# NumPy 1 has no more.
MOST_AXES = 32
BARE_NAME = re.compile(PATH)
PRODUCT = re.compile(r"[\d_]+(\s*[xX×]\s*[\d_]+)+")


def with_references(inputs: Any) -> Any:
    """The inputs with each bare name in a shape or a range written as `${name}`."""
    if not isinstance(inputs, dict):
        return inputs
    return {name: _spec_with_references(spec) for name, spec in inputs.items()}


def _spec_with_references(spec: Any) -> Any:
    if isinstance(spec, dict):
        return {key: _referring(value) if key in ("shape", "range") else value for key, value in spec.items()}
    return _referring(spec)


def _referring(value: Any) -> Any:
    if isinstance(value, str) and "${" not in value and len(parts := _split(value)) != 1:
        value = parts
    if isinstance(value, list):
        return [_reference(item) for item in value]
    return _reference(value.strip("() ") if isinstance(value, str) else value)


def _reference(value: Any) -> Any:
    return f"${{{value}}}" if isinstance(value, str) and BARE_NAME.fullmatch(value) else value


def _split(text: str) -> list[str]:
    """The sizes of `8x64`, `(8, 64)` or `8, 64`."""
    text = text.strip()
    if text[:1] + text[-1:] in ("()", "[]"):
        text = text[1:-1].strip()
    if PRODUCT.fullmatch(text):
        return re.split(r"\s*[xX×]\s*", text)
    return [part.strip() for part in text.removesuffix(",").split(",")] if text else []


def parse(inputs: Any, key: str) -> dict[str, Input]:
    """Validate inputs whose names have been substituted."""
    if not isinstance(inputs, dict):
        raise Invalid(key, f"expected a shape for each name, as in {{x: [8, 64]}}, not {inputs!r}")
    return {name: _input(spec, f"{key}.{name}") for name, spec in inputs.items()}


def _input(spec: Any, key: str) -> Input:
    if not isinstance(spec, dict):
        return Input(shape=_shape(spec, key))
    only_known(spec, Input.model_fields, key)
    dtype = _dtype(spec.get("dtype"), f"{key}.dtype")
    bounds = _range(spec.get("range"), dtype, f"{key}.range")
    return Input(shape=_shape(spec.get("shape"), f"{key}.shape"), dtype=dtype, range=bounds)


def _numbers(value: Any) -> list[Any]:
    items = _split(value) if isinstance(value, str) else value if isinstance(value, list) else [value]
    return [scalar(item.strip()) if isinstance(item, str) else item for item in items]


def _shape(value: Any, key: str) -> tuple[int, ...]:
    if value is None or value == "":
        raise Invalid(key, "no shape is given; write one, as in [8, 64]")
    sizes = _numbers(value)
    if len(sizes) > MOST_AXES:
        raise Invalid(key, f"{len(sizes)} axes are over the limit of {MOST_AXES}")
    for size in sizes:
        if not (type(size) is int or (type(size) is float and size.is_integer())):
            raise Invalid(key, f"the size {size!r} in {value!r} is neither a whole number nor a name")
        if size < 1:
            raise Invalid(key, f"the size {size} in {value!r} must be 1 or more")
    return tuple(map(int, sizes))


def _dtype(value: Any, key: str) -> str | None:
    if value is None:
        return None
    word = str(value).strip().lower()
    word = DTYPE_SPELLINGS.get(word, word)
    if word not in DTYPES:
        raise Invalid(key, unknown("dtype", value, DTYPES))
    return word


def _range(value: Any, dtype: str | None, key: str) -> tuple[float, float] | None:
    if value is None:
        return None
    bounds = _numbers(value)
    if len(bounds) != 2 or any(type(bound) not in (int, float) for bound in bounds) or bounds[0] >= bounds[1]:
        raise Invalid(key, f"expected [low, high] with low below high, not {value!r}")
    if dtype is not None and dtype not in FLOATS:
        low, high = math.ceil(bounds[0]), math.ceil(bounds[1])
        least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not least <= low < high <= most + 1:
            raise Invalid(
                key, f"{value!r} does not fit {dtype}, whose whole numbers go from {least} to {most}"
            )
    return bounds[0], bounds[1]
