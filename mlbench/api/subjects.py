"""What the caller's arrays and torch modules say of the backend, the dtype and the device."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mlbench.config.language.inputs import DTYPES
from mlbench.core import backends
from mlbench.errors import ConfigError
from mlbench.kinds.shared.live import Held
from mlbench.worker import FLOATS

NUMPY = "numpy"


@dataclass
class Inputs:
    # As in an experiment's file.
    written: dict[str, Any] = field(default_factory=dict)
    # Python's own, which reach a function as they are, by name.
    numbers: dict[str, float] = field(default_factory=dict)
    # Of the float arrays, by name.
    floats: dict[str, str] = field(default_factory=dict)
    frameworks: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    # The names of those that are not in C order, as a worker's copies are.
    rearranged: list[str] = field(default_factory=list)


def saved(inputs: Mapping[str, Any], folder: Path) -> Inputs:
    """Arrays go into files in the folder. Shapes and what else YAML takes are left to planning."""
    found = Inputs()
    for number, (name, value) in enumerate(inputs.items()):
        if isinstance(value, list | tuple | str | Mapping):
            found.written[name] = value
        elif type(value) in (bool, int, float):
            found.numbers[name] = value
        else:
            array, dtype = _array(f"inputs.{name}", value)
            np.save(file := folder / f"input{number}.npy", array, allow_pickle=False)
            found.written[name] = {"file": file}
            found.floats |= {name: dtype} if dtype in FLOATS else {}
            found.frameworks |= frameworks([type(value).__module__])
            found.devices.add(_device(f"inputs.{name}", value))
            found.rearranged += [] if array.flags.c_contiguous else [name]
    return found


def _array(key: str, value: Any) -> tuple[np.ndarray, str]:
    """Its values and its dtype. Those of bfloat16 come as float32."""
    is_plain = type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic)
    if not (is_plain or (frameworks([type(value).__module__]) and hasattr(value, "dtype"))):
        raise ConfigError(
            f"{key}: expected an array, a tensor, a number or a shape such as (8, 64), not a "
            f"{type(value).__name__}. The function can hold any other object in its closure"
        )
    dtype = str(getattr(value.dtype, "name", value.dtype)).rpartition(".")[2].lower()
    if dtype not in DTYPES:
        raise ConfigError(f"{key}: it holds {dtype}, and an input's dtype is one of {', '.join(DTYPES)}")
    try:
        if is_torchs(value, "Tensor"):
            value = value.detach().cpu()
            value = (value.float() if dtype == "bfloat16" else value).numpy(force=True)
        elif dtype == "bfloat16" and hasattr(value, "astype"):
            # Paddle would hand over the bits as integers.
            value = value.astype("float32")
        return np.asarray(value, np.float32 if dtype == "bfloat16" else None), dtype
    except (TypeError, ValueError, RuntimeError) as error:
        raise ConfigError(f"{key}: its values cannot be read as a dense array ({error})") from error


def _device(key: str, tensor: Any) -> str:
    """As the setting has it."""
    place = str(getattr(tensor, "device", None) or getattr(tensor, "place", "cpu")).lower()
    if gpu := re.search(r"(?:cuda|gpu):(\d+)", place):
        return f"cuda:{gpu[1]}"
    if "cpu" not in place:
        raise ConfigError(f"{key}: it is on the device {place}, and mlbench runs on cpu and cuda")
    return "cpu"


def frameworks(modules: Iterable[str]) -> set[str]:
    """The backends, other than NumPy, that run Python code and to which any of these modules belong."""
    tops = {name.partition(".")[0] for name in modules}
    able = (each for each in backends.loadable() if "eager" in each.compile and each.name != NUMPY)
    return {each.name for each in able if tops.intersection(each.modules)}


def is_torchs(value: Any, *path: str) -> bool:
    found: Any = sys.modules.get("torch")
    for name in path:
        found = getattr(found, name, None)
    return found is not None and isinstance(value, found)


def module_of(function: Any) -> Any:
    """The torch module that it is, or is a method of. A Keras model applies dtypes in a way of its own."""
    owner = getattr(function, "__self__", function)
    is_keras = any(each.__module__.startswith("keras.") for each in type(owner).__mro__)
    return owner if is_torchs(owner, "nn", "Module") and not is_keras else None


def backend(inputs: Inputs, callables: Mapping[str, Held]) -> str:
    """The one that the inputs and the callables agree on."""
    used = {name: frameworks(each.named) for name, each in callables.items()}
    every = inputs.frameworks.union(*(frameworks(each.modules) for each in callables.values()))
    # Without a tensor for an input, a callable that names no framework may well be meant for NumPy.
    is_clear = len(every) == 1 and (bool(inputs.frameworks) or all(used.values()))
    if is_clear or not every:
        return min(every, default=NUMPY)
    each = {name: min(own, default=NUMPY) for name, own in used.items()}
    apart = f", or one for each, as in backend={each}" if len(set(each.values())) > 1 else ""
    raise ConfigError(
        "backend: it is not clear from the callables and the inputs which framework they use. Name one, "
        f"as in backend={min(every)!r} or {NUMPY!r}{apart}"
    )


def implied(inputs: Inputs, modules: Mapping[str, Any], given: Collection[str]) -> dict[str, str]:
    """The settings that run the arrays and the torch modules as they are, unless they are `given`.

    Float arrays keep their own dtypes from here on, unless `dtype` is given.
    """
    tensors = {name: [*each.parameters(), *each.buffers()] for name, each in modules.items()}
    devices = inputs.devices | {_device(name, each) for name, own in tensors.items() for each in own}
    found = {}
    if "device" not in given and (gpus := sorted(devices - {"cpu"})):
        if len(gpus) > 1:
            raise ConfigError(f"device: the tensors are on {' and '.join(gpus)}; choose one with device=")
        found["device"] = gpus[0]
    if "dtype" in given:
        return found
    held = {
        f"the weights of {name}": sorted({str(t.dtype).rpartition(".")[2] for t in own} & set(FLOATS))
        for name, own in tensors.items()
    }
    held = {name: dtypes for name, dtypes in held.items() if dtypes}
    weights = {dtype for dtypes in held.values() for dtype in dtypes}
    if len(weights) > 1 or (weights and inputs.floats and weights.isdisjoint(inputs.floats.values())):
        held |= {f"the input {name}": [dtype] for name, dtype in inputs.floats.items()}
        facts = "; ".join(f"{name}: {' and '.join(dtypes)}" for name, dtypes in held.items())
        raise ConfigError(
            f"dtype: a module is run in one dtype, and these differ ({facts}). Give dtype={max(weights)!r} "
            "to have all of them cast, or wrap a module in a lambda to run it as it is"
        )
    if dtype := next(iter([*weights, *inputs.floats.values()]), None):
        found["dtype"] = dtype
    for name, own in inputs.floats.items():
        inputs.written[name] |= {} if own == dtype else {"dtype": own}
    return found
