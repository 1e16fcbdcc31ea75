"""What the kinds that run a Keras layer or model have in common."""

from collections.abc import Collection

from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.kinds.base import ANY, Kind
from mlbench.worker import Backend, Settings, parts
from mlbench.worker.parts.keras_steps import KerasStepsPart


class KerasKind(Kind):
    applied_settings = {
        **dict.fromkeys(("compile", "dtype", "cache", "loop", "compile_options"), ANY),
        "mode": ("infer", "grad", "train"),
    }

    def modules(self, definition: Definition, backend: Backend) -> Collection[str]:
        return ["keras"] if backend.keras else []

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        used = {"num_samples": settings.loop == "keras", "optimizer": settings.mode == "train"}
        # These would change a layer, but only its arguments can say how. So they are refused, not dropped.
        return ["layout", "view", "rnn_impl", *(key for key, is_used in used.items() if is_used)]

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if not (backend.keras and parts.has(backend, KerasStepsPart)):
            return f"Keras does not run on {backend.name}; use tf, jax or torch"
        if settings.compile_options and (settings.loop == "keras" or settings.mode == "train"):
            return "Keras compiles its own steps, and takes no compile_options; leave them out"
        if settings.loop == "keras" and settings.mode == "grad":
            return "loop=keras times predict or fit; use mode=infer or train"
        if settings.loop == "keras" and settings.cache == "cold":
            return "loop=keras iterates over its own samples, so cache=cold does not apply; use cache=warm"
        return None


def preload(workspace: Workspace) -> tuple[str, ...]:
    backend = backends.backend(workspace.settings.backend)
    return ("keras", "mlbench.worker.keras.models", parts.module(backend, KerasStepsPart))
