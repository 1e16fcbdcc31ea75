"""What a saved model says about itself, and the concrete inputs that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlbench.core.plan import Input
from mlbench.errors import Invalid, only_known
from mlbench.worker import FLOATS

INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
# The dtypes that inputs can be drawn in and outputs compared in.
DTYPES = (*FLOATS, *INTEGERS, "bool")

# A fixed size, the name of a symbolic axis, or None for a symbolic axis without a name.
Axis = int | str | None


class Unsuitable(Exception):
    """The file cannot be benchmarked. The message follows the file's name."""


@dataclass(frozen=True)
class Port:
    """One of a model's inputs."""

    dtype: str
    # None where the file does not even give the rank.
    shape: tuple[Axis, ...] | None

    def describe(self) -> str:
        return "[...]" if self.shape is None else f"[{', '.join(str(axis or '?') for axis in self.shape)}]"


@dataclass(frozen=True)
class Signature:
    # In the model's order.
    inputs: dict[str, Port]
    # The float dtype that it computes in. None if it has no floats.
    precision: str | None
    # Further files that hold its weights, relative to its own folder.
    data: tuple[str, ...] = ()
    has_float16: bool = False
    # Each call gives other outputs.
    random: bool = False
    # Why no reference can be computed, if so.
    no_reference: str | None = None
    # The name of each `out.<index>`.
    outputs: tuple[str, ...] = ()
    # Some of its operators compute in integers what the original did in floats.
    quantised: bool = False


@dataclass(frozen=True)
class Filled:
    inputs: dict[str, Input]
    # The size of each named symbolic axis.
    axes: dict[str, int]
    # Whether an axis took its size from `batch_size`.
    batched: bool
    # The size of the first symbolic leading axis.
    items: int | None


def fill(signature: Signature, written: Mapping[str, Input], batch_size: int) -> Filled:
    """Size the symbolic axes: from `written`, then from another input with that axis, then by batch."""
    axes: dict[str, int] = {}
    only_known(written, signature.inputs, "inputs", "input of the model")
    for name, spec in written.items():
        _match(name, signature.inputs[name], spec, axes)

    open_ports = {name: port for name, port in signature.inputs.items() if name not in written}
    leading = [port.shape[0] for port in open_ports.values() if port.shape]
    batch_axes = [axis for axis in leading if not isinstance(axis, int) and axis not in axes]
    axes |= {axis: batch_size for axis in batch_axes if axis is not None}

    inputs, items = {}, None
    for name, port in signature.inputs.items():
        spec = written.get(name) or Input(shape=_sized(name, port, axes, batch_size))
        # An input in the model's own precision follows `dtype`, so that variants can share it.
        dtype = None if port.dtype == signature.precision else port.dtype
        inputs[name] = spec.model_copy(update={"dtype": dtype})
        if items is None and port.shape and not isinstance(port.shape[0], int):
            items = spec.shape[0]
    return Filled(inputs, axes, bool(batch_axes), items)


def _match(name: str, port: Port, spec: Input, axes: dict[str, int]) -> None:
    """Hold a written input against the file's, and note the sizes that it gives to named axes."""
    key = f"inputs.{name}"
    if spec.is_given and spec.dtype in (None, *FLOATS) and port.dtype not in FLOATS and 0 not in spec.shape:
        raise Invalid(key, f"the model takes {port.dtype}, but these values are floats.")
    if spec.dtype not in (None, port.dtype) and not spec.is_given:
        raise Invalid(key, f"the model takes {port.dtype}, not {spec.dtype}. Leave dtype out.")
    if spec.range and port.dtype not in FLOATS:
        low, high = (0, 1) if port.dtype == "bool" else (np.iinfo(port.dtype).min, np.iinfo(port.dtype).max)
        if not low <= np.ceil(spec.range[0]) < np.ceil(spec.range[1]) <= high + 1:
            what = "its values must be" if spec.is_given else f"the range {list(spec.range)} must hold"
            raise Invalid(key, f"{what} whole numbers that fit {port.dtype}.")
    if port.shape is None:
        return
    pairs = list(zip(port.shape, spec.shape, strict=False))
    if len(port.shape) != len(spec.shape) or any(isinstance(a, int) and a != size for a, size in pairs):
        raise Invalid(key, f"the model takes the shape {port.describe()}, not {list(spec.shape)}.")
    for axis, size in pairs:
        if isinstance(axis, str) and axes.setdefault(axis, size) != size:
            raise Invalid(
                key,
                f"the axis {axis!r} is {size} here, but was {axes[axis]} in an earlier place. Give it one "
                "size.",
            )


def _sized(name: str, port: Port, axes: Mapping[str, int], batch_size: int) -> tuple[int, ...]:
    sizes = [axes.get(axis) if isinstance(axis, str) else axis for axis in port.shape or ()]
    if sizes and sizes[0] is None:
        sizes[0] = batch_size
    if port.shape is None or None in sizes:
        problem = (
            f"the model leaves this input's shape open: {port.describe()}. Give the shape under `inputs`."
        )
        raise Invalid(f"inputs.{name}", problem)
    return tuple(size for size in sizes if size is not None)
