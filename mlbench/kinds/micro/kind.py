"""Planning a micro benchmark."""

from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid
from mlbench.kinds.base import ANY, Work
from mlbench.kinds.micro import SETTINGS
from mlbench.kinds.shared import resetting, targets
from mlbench.kinds.shared.user_code import UserCode, part_to_preload
from mlbench.worker import Settings


class Micro(UserCode):
    key = "micro"
    runs_users_code = True
    help = "For each backend, a function that returns a callable of no arguments."
    options = (resetting.KEY,)
    times_overhead = True
    applied_settings = dict.fromkeys(("compile", "dtype"), ANY)

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if written.inputs:
            raise Invalid(
                "inputs", "a micro benchmark makes its own data; remove `inputs`, or use `function`"
            )
        definition = super().resolve(written, settings)
        for args in (definition.args, *(entry["args"] for entry in targets.entries(definition).values())):
            for name in sorted(args.keys() & SETTINGS):
                raise Invalid(
                    "args",
                    f"`{name}` is a setting, not an argument; set it as `{name}=...`, and the set-up "
                    "function gets it if it has a parameter of that name",
                )
        return definition.model_copy(update={"options": resetting.options(written)})

    def work(self, definition: Definition, settings: Settings) -> Work:
        return Work()

    def preload(self, definition: Definition, target: str, workspace: Workspace) -> tuple[str, ...]:
        package = type(backends.backend(workspace.settings.backend)).__module__
        if targets.split(target)[0] == f"{package}.micro":
            return part_to_preload("micro", workspace)
        return super().preload(definition, target, workspace)


KIND = Micro()
