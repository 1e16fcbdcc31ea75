"""`function`: the user's function for each backend, with an optional NumPy reference."""

from mlbench.cases import Definition
from mlbench.checking.verdict import Oracle
from mlbench.errors import Invalid
from mlbench.kinds.base import Entrant, Trial
from mlbench.kinds.function import reference
from mlbench.kinds.shared import targets
from mlbench.kinds.shared.user_code import UserCode, located
from mlbench.worker import Backend, Settings


class UsersFunction(UserCode):
    options = ("reference",)

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if not written.inputs:
            # A compiler would compute its result once, and the timing would be of nothing.
            raise Invalid("inputs", "a function needs inputs, as in {x: [8, 64]}; without any, use `micro`")
        options = {key: targets.checked(target, key) for key, target in written.options.items()}
        return super().resolve(written, settings).model_copy(update={"options": options})

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        dtypes = definition.dtypes(settings).values()
        if settings.dtype not in (*dtypes, Settings(backend.name).dtype):
            return f"no input follows dtype={settings.dtype}: each has a dtype of its own"
        return super().refusal(definition, settings, backend)

    def named(self, definition: Definition) -> list[str]:
        return [*super().named(definition), *definition.options.values()]

    def has_reference(self, definition: Definition) -> bool:
        return "reference" in definition.options

    def oracle(self, trial: Trial) -> Oracle | None:
        definition = trial.case.definition
        if not self.has_reference(definition):
            return None
        return reference.oracle(trial, located(definition.options["reference"], definition.args, trial))

    def unchecked(self, case: Entrant) -> str:
        return f"{super().unchecked(case)}; give it a `reference`"


KIND = UsersFunction()
