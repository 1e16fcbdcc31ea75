"""Benchmark machine-learning frameworks against each other, with checked outputs."""

# Workers import this package in any interpreter from Python 3.8 on, so the API loads on first use.
import importlib
from typing import Any

__version__ = "0.1.0"
__all__ = ["ConfigError", "MlbenchError", "__version__", "load", "run"]

_HOMES = {
    "ConfigError": "mlbench.errors",
    "MlbenchError": "mlbench.errors",
    "load": "mlbench.results.archive",
    "run": "mlbench.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mlbench' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
