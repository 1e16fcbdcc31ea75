"""Graphcore's PopART. The controller exports the graph, so the worker needs only NumPy and the Poplar SDK."""

from __future__ import annotations

import importlib.util
from dataclasses import replace
from pathlib import Path

from mlbench.worker import Backend, Job, Settings, Unsupported
from mlbench_onnx import OPERATORS
from mlbench_popart import limits, staging
from mlbench_popart.settings import Ipu

# The SDK's `popart` puts this on the path and imports it. The unrelated one on PyPI does not.
NATIVE = "popart_core"


def sdk_found() -> bool:
    """Whether this interpreter's `popart` is the SDK's, without importing it."""
    spec = importlib.util.find_spec("popart")
    source = Path(spec.origin) if spec and spec.origin else None
    return source is not None and source.is_file() and NATIVE.encode() in source.read_bytes()


class PopArt(Backend):
    name = "popart"
    runtime_class = "mlbench_popart.runtime:PopArtRuntime"
    compile = ("graph",)
    modes = ("infer", "eval", "train")
    optimizers = (*Backend.optimizers, "adamw")
    devices = ("ipu",)
    operators = OPERATORS.keys()
    applied_settings = (*Backend.applied_settings, "weights")
    setting_groups = (Ipu,)
    forks = False
    caveat = "it has never been run on an IPU or with the Poplar SDK, only against a test double of PopART"

    def __init__(self) -> None:
        self._found = sdk_found()
        # A backend counts as installed when all its modules are found, which PyPI's popart must not.
        self.modules = ("popart",) if self._found else ("popart", NATIVE)

    def refusal(self, settings: Settings) -> str | None:
        if not self._found:
            # Report the missing SDK, not the device. A worker that has the SDK checks again.
            settings = replace(settings, device="ipu")
        return super().refusal(settings) or limits.of_settings(settings)

    def missing(self, python: str, problem: str) -> str:
        if problem.startswith(NATIVE):
            problem = f"the popart that {python} imports is not Graphcore's"
        return (
            f"{problem}. PopART comes with Graphcore's Poplar SDK (PyPI's popart is unrelated): source "
            "the SDK's `enable` script, and give python= an interpreter of the version it was built for"
        )

    def preload(self, job: Job) -> tuple[str, ...]:
        return ("popart", NATIVE)

    def stage(self, job: Job) -> None:
        if job.graph is None:
            raise Unsupported("popart runs only op, graph and model benchmarks")
        if reason := limits.of_graph(job.graph, job.settings):
            raise Unsupported(reason)
        staging.write_model(job.graph, job)


backend = PopArt()
