"""Finding the backend plugins. Nothing here imports a framework."""

import functools
import importlib.util
from importlib.metadata import EntryPoint, entry_points

from mlbench.errors import ConfigError, unknown
from mlbench.worker import Backend

GROUP = "mlbench.backends"
# The order of `backend=all`, whose first member is the baseline. Other plugins follow by name.
ORDER = ("tf", "jax", "torch", "paddle", "numpy", "onnxruntime", "popart")


@functools.cache
def registered() -> dict[str, EntryPoint]:
    """Every backend that has a plugin, whether or not its framework is installed."""
    found = {point.name: point for point in entry_points(group=GROUP)}
    return {name: found[name] for name in (*ORDER, *sorted(found)) if name in found}


@functools.cache
def backend(name: str) -> Backend:
    if name not in registered():
        raise ConfigError(unknown("backend", name, registered()))
    point = registered()[name]
    try:
        return point.load()
    except Exception as error:
        raise ConfigError(f"the plugin of backend {name!r} ({point.value}) does not load: {error}") from error


@functools.cache
def installed(name: str) -> bool:
    """Whether this interpreter has the backend's framework."""
    return all(importlib.util.find_spec(module.partition(".")[0]) for module in backend(name).modules)


def spelt(word: str) -> str | None:
    """The backend that `word` is a spelling of."""
    names, plain = registered(), word.strip().lower()
    if word in names or plain in names:
        return word if word in names else plain
    return next((name for name in names if plain in backend(name).aliases), None)
