"""Finding the backend plugins. Nothing here imports a framework."""

import contextlib
import functools
import importlib.util
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from mlbench.errors import ConfigError, unknown

if TYPE_CHECKING:
    # It imports NumPy, which `--help` has no use for.
    from mlbench.worker import Backend

GROUP = "mlbench.backends"
# The order of `backend=all`, whose first member is the baseline. Other plugins follow by name.
ORDER = ("tf", "jax", "torch", "paddle", "numpy", "onnxruntime", "openvino", "ctranslate2", "popart")


@functools.cache
def registered() -> dict[str, EntryPoint]:
    """Every backend that has a plugin, whether or not its framework is installed."""
    found = {point.name: point for point in entry_points(group=GROUP)}
    return {name: found[name] for name in (*ORDER, *sorted(found)) if name in found}


@functools.cache
def backend(name: str) -> "Backend":
    if name not in registered():
        raise ConfigError(unknown("backend", name, registered()))
    point = registered()[name]
    try:
        return point.load()
    except Exception as error:
        raise ConfigError(
            f"the plugin of backend {name!r} ({point.value}) does not load: {error}. "
            "Reinstall or remove its package"
        ) from error


def loadable() -> list["Backend"]:
    """A broken plugin is left out, so that it stops only the commands that ask for it."""
    found = []
    for name in registered():
        with contextlib.suppress(ConfigError):
            found.append(backend(name))
    return found


def packages() -> dict[str, Path]:
    """The folder or file of each plugin's top-level package, found without importing it."""
    names = dict.fromkeys(point.module.partition(".")[0] for point in registered().values())
    found = {}
    for spec in filter(None, map(importlib.util.find_spec, names)):
        if spec.origin:
            found[spec.name] = (
                Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            )
    return found


@functools.cache
def installed(name: str) -> bool:
    """Whether this interpreter has the backend's framework."""
    return all(importlib.util.find_spec(module.partition(".")[0]) for module in backend(name).modules)


def by_alias(word: str) -> str | None:
    """The backend that has this name or alias, in any case."""
    names, plain = registered(), word.strip().lower()
    if word in names or plain in names:
        return word if word in names else plain
    return next((name for name in names if plain in backend(name).aliases), None)
