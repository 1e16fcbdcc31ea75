"""The shipped models, by name. Each module of this package that has a `MODELS` tuple adds its own."""

import importlib
import pkgutil

from mlbench.errors import Invalid, unknown
from mlbench.graphs.models.record import Model

__all__ = ["MODELS", "Model", "model"]

MODELS: dict[str, Model] = {
    record.name: record
    for module in pkgutil.iter_modules(__path__)
    for record in getattr(importlib.import_module(f"{__name__}.{module.name}"), "MODELS", ())
}


def model(name: object) -> Model:
    if not isinstance(name, str) or name not in MODELS:
        raise Invalid("model", unknown("model", name, MODELS))
    return MODELS[name]
