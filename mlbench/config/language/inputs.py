"""A benchmark's inputs: shapes, dtypes, ranges and given values in all their spellings."""

import contextlib
import math
import re
from typing import Any

import numpy as np

from mlbench.config.language.names import PATH
from mlbench.config.reading.parsing import scalar
from mlbench.core import given
from mlbench.core.plan import Input
from mlbench.errors import Invalid, only_known, unknown
from mlbench.settings import DTYPE_SPELLINGS
from mlbench.worker import FLOATS

DTYPES = (*FLOATS, "int8", "int16", "int32", "int64", "uint8", "bool")
KEYS = ("shape", "dtype", "range", "value", "file", "key")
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


def parse(inputs: Any, key: str, least_size: int = 1) -> dict[str, Input]:
    """Validate inputs whose names have been substituted."""
    if not isinstance(inputs, dict):
        raise Invalid(key, f"expected a shape for each name, as in {{x: [8, 64]}}, not {inputs!r}")
    found = {name: _input(name, spec, f"{key}.{name}") for name, spec in inputs.items()}
    for name, spec in found.items():
        if min(spec.shape, default=1) < least_size:
            problem = f"the size {min(spec.shape)} in {list(spec.shape)} must be {least_size} or more"
            raise Invalid(f"{key}.{name}", problem)
    return found


def _input(name: str, spec: Any, key: str) -> Input:
    if not isinstance(spec, dict):
        return Input(shape=_shape(spec, key))
    only_known(spec, KEYS, key)
    dtype = _dtype(spec.get("dtype"), f"{key}.dtype")
    if any(spec.get(each) is not None for each in ("value", "file", "key")):
        try:
            return _given(
                name, {each: value for each, value in spec.items() if value is not None}, dtype, key
            )
        except given.Unusable as error:
            raise Invalid(key, str(error)) from error
    bounds = _range(spec.get("range"), dtype, f"{key}.range")
    return Input(shape=_shape(spec.get("shape"), f"{key}.shape"), dtype=dtype, range=bounds)


def _given(name: str, spec: dict[str, Any], dtype: str | None, key: str) -> Input:
    if "range" in spec or ("value" in spec) == ("file" in spec) or ("key" in spec and "file" not in spec):
        raise Invalid(key, "give one of `range`, `value` and `file`. `key` names an array in a `file`")
    file, member = (str(spec[each]) if each in spec else None for each in ("file", "key"))
    array = _values(spec["value"]) if file is None else given.read(file, member, name)
    value = array.tolist() if file is None else None
    if "shape" in spec:
        array = given.shaped(array, _shape(spec["shape"], f"{key}.shape"))
    if dtype is None and array.dtype.kind != "f":
        dtype = array.dtype.name if array.dtype.name in DTYPES else "int64"
    span = None
    if dtype not in (None, *FLOATS) and array.size:
        with np.errstate(invalid="ignore"):
            if not np.array_equal(array.astype(dtype), array):
                raise Invalid(key, f"not all its values are whole numbers that fit {dtype}")
        span = int(array.min()), int(array.max()) + 1
    return Input(shape=array.shape, dtype=dtype, range=span, file=file, key=member, value=value)


def _values(written: Any) -> np.ndarray:
    def numbers(item: Any) -> Any:
        return (
            list(map(numbers, item))
            if isinstance(item, list)
            else scalar(item)
            if isinstance(item, str)
            else item
        )

    with contextlib.suppress(ValueError):
        array = np.array(numbers(written))
        if array.dtype.kind in "biuf" and np.isfinite(array).all():
            return array
    raise given.Unusable(f"expected a finite number, or lists of them of equal length, not {written!r}")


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
        if size < 0:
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
