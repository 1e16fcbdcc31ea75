"""Planning what the user's factory returns."""

import math
from collections.abc import Collection
from dataclasses import replace

from mlbench.checking.references.source import Source
from mlbench.checking.truth import Peers
from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid
from mlbench.kinds.base import ANY
from mlbench.kinds.shared import calling, onnx_jobs, resetting, sources, targets
from mlbench.kinds.shared.source_model import SOURCE, SourceModel
from mlbench.kinds.shared.user_code import UserCode, part_to_preload
from mlbench.worker import Backend, Job, Settings, Unsupported


class Factory(SourceModel, UserCode):
    key = "factory"
    runs_users_code = True
    takes_empty_inputs = True
    help = "For each backend, a function or class whose result is called on the inputs."
    options = ("keep_weights", *calling.KEYS, "calibration", resetting.KEY)
    applied_settings = {**UserCode.applied_settings, "layout": ANY, "quantize": ANY}

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if not written.inputs and "inputs" not in written.model_fields_set:
            raise Invalid("inputs", "say what the model is called on, as in {x: [8, 64]}, or {} for nothing")
        if written.inputs and not any(math.prod(spec.shape) for spec in written.inputs.values()):
            raise Invalid("inputs", "every input has a size of 0, so there is nothing to compute")
        options = calling.options(written, "keep_weights") | onnx_jobs.calibration_option(written)
        options |= resetting.options(written)
        return super().resolve(written, settings).model_copy(update={"options": options})

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        return [*super().uses(definition, settings), *(["optimizer"] if settings.mode == "train" else [])]

    def identity(self, definition: Definition) -> object:
        return [
            super().identity(definition),
            {"keep_weights": True} if "keep_weights" in definition.options else {},
        ]

    def is_exported(self, definition: Definition, backend: Backend) -> bool:
        return super().is_exported(definition, backend) and backend.name not in targets.entries(definition)

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if not definition.inputs and settings.compile != "eager":
            return "it has no inputs, so a compiler could compute its result once; run it eagerly"
        if not self.is_exported(definition, backend):
            return super().refusal(definition, settings, backend)
        if _source_entry(definition) is None:
            return _not_exported(backend.name)
        if any(resetting.written_for(definition, name) for name in (SOURCE, backend.name)):
            return "a model with a `reset` is not exported, since an export keeps no state; run it on torch"
        return self.export_refusal(settings) or calling.refusal(definition, settings)

    def native_job(self, definition: Definition, workspace: Workspace) -> Job:
        entries = targets.entries(definition)
        entry = entries.get(workspace.settings.backend) or _source_entry(definition)
        assert entry is not None
        if workspace.settings.backend not in entries and not sources.mentions(
            entry["call"], "keras", workspace
        ):
            raise Unsupported(_not_exported("this runtime"))
        return self.job_of(entry, definition, workspace)

    def preload(self, definition: Definition, target: str, workspace: Workspace) -> tuple[str, ...]:
        modules = super().preload(definition, target, workspace)
        if "keras" in modules and backends.backend(workspace.settings.backend).keras:
            return (*modules, "mlbench.worker.keras.models", *part_to_preload("keras_steps", workspace))
        return modules

    def source(self, definition: Definition, settings: Settings) -> Source | None:
        """On another framework it is the same model only if it is Keras's, and has the same weights there."""
        entries, entry = targets.entries(definition), _source_entry(definition)
        source = super().source(definition, settings)
        if source is None or entry is None or entries.get(settings.backend, entry) != entry:
            return None
        is_other = settings.backend != SOURCE and settings.backend in entries
        return replace(source, otherwise=self.truth(definition, settings)) if is_other else source

    def truth(self, definition: Definition, settings: Settings) -> Peers:
        note = (
            f"not checked: no other contender on {settings.backend} has the same weights, and no other "
            "backend gave the same results. To check it, "
            f"run another variant or setting on {settings.backend}"
        )
        if settings.mode in ("grad", "train"):
            note += ". If only one of the two uses dropout, they cannot be compared"
        return Peers(note)


def _source_entry(definition: Definition) -> targets.Entry | None:
    """Without one for torch, an entry that may give a Keras model, which runs on torch too."""
    entries = targets.entries(definition)
    with_keras = (entry for name, entry in entries.items() if backends.backend(name).keras)
    return entries.get(SOURCE) or next(with_keras, None)


def _not_exported(runtime: str) -> str:
    return (
        f"`factory` has no entry for {runtime}, and only torch modules and Keras models are exported for it; "
        "export yours to ONNX, and use `file`"
    )


KIND = Factory()
