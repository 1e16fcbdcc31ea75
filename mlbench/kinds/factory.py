"""`factory`: the module, model or callable that the user's function returns."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from mlbench import backends
from mlbench.cases import Case, Definition
from mlbench.checking import keras
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.errors import Invalid
from mlbench.kinds.base import Entrant, Trial
from mlbench.kinds.shared.user_code import UserCode, parts
from mlbench.worker import Settings
from mlbench.worker.kinds.factory import RANDOM, WEIGHTLESS, WITHOUT_DROPOUT


class Factory(UserCode):
    options = ("keep_weights",)
    applied = {**UserCode.applied, "layout": ("native", "nchw", "nhwc")}

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if not written.inputs:
            raise Invalid("inputs", "say what the model is called on, as in {x: [8, 64]}")
        keep = written.options.get("keep_weights", False)
        if not isinstance(keep, bool):
            raise Invalid("keep_weights", f"expected true or false, not {keep!r}")
        options = {"keep_weights": True} if keep else {}
        return super().resolve(written, settings).model_copy(update={"options": options})

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        return [*super().uses(definition, settings), *(["optimizer"] if settings.mode == "train" else [])]

    def identity(self, definition: Definition) -> Any:
        return [super().identity(definition), definition.options]

    def preload(self, trial: Trial, target: str) -> tuple[str, ...]:
        modules = super().preload(trial, target)
        if "keras" in modules and backends.backend(trial.settings.backend).keras:
            return (*modules, "mlbench.worker.keras.models", *parts(trial, ["keras_steps"]))
        return modules

    def peer_group(self, case: Entrant) -> str:
        """Each framework holds its weights in its own order and layout."""
        reported = case.peers
        if reported == WEIGHTLESS and case.settings.variant is not None:
            # It is as good as a function, and another variant may be one.
            return super().peer_group(case)
        return case.id if reported == RANDOM else f"factory {case.settings.backend} {reported}"

    def agree(self, case: Entrant, found: Evidence, peer: Case, expected: Evidence) -> Verdict:
        verdict = keras.agree(case, found, peer, expected)
        if self.peer_group(case) == super().peer_group(case):
            return verdict
        dropout = "in eval mode, to turn its randomness off" * (WITHOUT_DROPOUT in case.peers)
        within = f"within {case.settings.backend}, not across backends"
        return replace(verdict, scope="; ".join(filter(None, (within, dropout, verdict.scope))))

    def unchecked(self, case: Entrant) -> str:
        if case.peers == RANDOM:
            return "not checked: its outputs are random, and no eval mode turns that off"
        alike = "" if case.settings.mode == "infer" else ", and is random in training if and only if it is"
        return (
            "not checked: a factory is not compared across backends, and no other contender on "
            f"{case.settings.backend} has the same weights{alike}"
        )


KIND = Factory()
