"""Inputs whose values the user gives: in the YAML, or in a .npy, .npz or .safetensors file."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import safetensors

from mlbench.core.plan import Input
from mlbench.errors import ConfigError, unknown

SUFFIXES = (".npy", ".npz", ".safetensors")
NAME_IT = " Name it with `key`."
UNREADABLE = (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error, safetensors.SafetensorError)


class Unusable(ConfigError):
    """The message says why, and names the file if there is one."""


def read(path: str, key: str | None, name: str, alone: bool = True) -> np.ndarray:
    """Without a `key`: the array with the input's `name`, or if it may be `alone`, the file's only one.

    Nothing is unpickled.
    """

    def chosen(keys: list[str]) -> str:
        wanted = chosen_key(keys, key, name, alone)
        if wanted not in keys:
            raise Unusable(f"in {path}: {unknown('array', wanted, keys)}{NAME_IT}")
        return wanted

    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise Unusable(f"expected a {', '.join(SUFFIXES)} file, not {path!r}")
    if suffix == ".npy" and (key or not alone):
        raise Unusable(f"{path} holds one array without a name; for several, use a .npz file")
    try:
        if suffix == ".safetensors":
            with safetensors.safe_open(path, "numpy") as tensors:
                array = tensors.get_tensor(chosen(list(tensors.keys())))
        else:
            with open(path, "rb") as file:
                array = np.load(file, allow_pickle=False)
                array = array if isinstance(array, np.ndarray) else array[chosen(array.files)]
    except OSError as error:
        problem = f"cannot read {path}: {error.strerror or error}"
        raise Unusable(f"{problem}. A relative path starts at the working directory") from error
    except UNREADABLE as error:
        # NumPy's own message would advise to allow pickles.
        cause = "mlbench never unpickles" if "pickle" in str(error) else error
        raise Unusable(
            f"{path} is corrupt, or holds something other than arrays of numbers ({cause})"
        ) from error
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise Unusable(f"{path} holds {array.dtype}, and only real numbers and booleans can be inputs")
    return array


def chosen_key(keys: list[str], key: str | None, name: str, alone: bool = True) -> str:
    return key or (keys[0] if alone and len(keys) == 1 else name)


def has_rows_for(stored: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    return bool(shape) and len(stored) == len(shape) and stored[1:] == shape[1:] and shape[0] <= stored[0]


def shaped(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Its first rows, or repeated as by broadcasting."""
    if has_rows_for(array.shape, shape):
        return array[: shape[0]]
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        problem = f"values of the shape {list(array.shape)} cannot fill {list(shape)}"
        raise Unusable(f"{problem}: they must have as many rows or more, or broadcast to it") from None


def load(name: str, spec: Input) -> np.ndarray:
    """The values of an input that `is_given`, in their own dtype."""
    return shaped(read(spec.file, spec.key, name) if spec.file else np.array(spec.value), spec.shape)
