"""Planning what the user's factory returns."""

from collections.abc import Collection

from mlbench.checking.truth import Peers, Truth
from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid
from mlbench.kinds.shared.user_code import UserCode, part_to_preload
from mlbench.worker import Settings


class Factory(UserCode):
    key = "factory"
    runs_users_code = True
    help = "For each backend, a function or class whose result is called on the inputs."
    options = ("keep_weights",)
    applied_settings = {**UserCode.applied_settings, "layout": ("native", "nchw", "nhwc")}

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

    def identity(self, definition: Definition) -> object:
        return [super().identity(definition), definition.options]

    def preload(self, definition: Definition, target: str, workspace: Workspace) -> tuple[str, ...]:
        modules = super().preload(definition, target, workspace)
        if "keras" in modules and backends.backend(workspace.settings.backend).keras:
            return (*modules, "mlbench.worker.keras.models", *part_to_preload("keras_steps", workspace))
        return modules

    def truth(self, definition: Definition, settings: Settings) -> Truth:
        alike = "" if settings.mode == "infer" else ", and is random in training if and only if it is"
        return Peers(
            "not checked: a factory is not compared across backends, and no other contender on "
            f"{settings.backend} has the same weights{alike}"
        )


KIND = Factory()
