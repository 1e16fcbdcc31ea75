"""The kinds of benchmark. The module named after a kind's YAML key holds its `KIND`."""

import functools
import importlib

from mlbench.kinds.base import Kind

NAMES = ("op", "graph", "model", "layer", "function", "factory", "file", "micro", "task")


@functools.cache
def kind(name: str) -> Kind:
    return importlib.import_module(f"{__name__}.{name}").KIND
