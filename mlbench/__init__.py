"""Benchmark machine-learning frameworks against each other, with checked outputs."""

# Workers import this package in any interpreter from Python 3.8 on, so the API loads on first use.
from __future__ import annotations

import gc
import importlib
import sys
from typing import Any

__version__ = "0.1.0"
__all__ = ["ConfigError", "MlbenchError", "__version__", "benchmark", "compare", "load", "run"]

_HOMES = {
    "ConfigError": "mlbench.errors",
    "MlbenchError": "mlbench.errors",
    "benchmark": "mlbench.api.callables",
    "compare": "mlbench.api.gating",
    "load": "mlbench.api.archives",
    "run": "mlbench.api.running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mlbench' has no attribute {name!r}")
    if _HOMES[name] not in sys.modules and gc.isenabled() and not gc.get_freeze_count():
        _import_quickly(_HOMES[name])
    return getattr(importlib.import_module(_HOMES[name]), name)


def _import_quickly(module: str) -> None:
    """An import leaves little garbage, and looking for some would take a fifth of its time."""
    gc.disable()
    try:
        importlib.import_module(module)
    finally:
        # Together these two make the new objects old, without a pass over them.
        gc.freeze()
        gc.unfreeze()
        gc.enable()


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
