"""Planning the user's function."""

import functools

from mlbench.checking.references.function import FunctionReference
from mlbench.checking.truth import NO_PEER, Peers, Truth
from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.errors import Invalid
from mlbench.kinds.shared import calling, resetting, sources, targets
from mlbench.kinds.shared.user_code import UserCode, slow_imports
from mlbench.worker import Backend, Settings


class UsersFunction(UserCode):
    key = "function"
    runs_users_code = True
    help = "Your function for each backend, as file.py:name or module:name."
    options = ("reference", *calling.KEYS, resetting.KEY)

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if not written.inputs:
            # A compiler would compute its result once, and the timing would be of nothing.
            raise Invalid("inputs", "a function needs inputs, as in {x: [8, 64]}; without any, use `micro`")
        options = calling.options(written) | resetting.options(written)
        if "reference" in written.options:
            options["reference"] = targets.checked(written.options["reference"], "reference")
        return super().resolve(written, settings).model_copy(update={"options": options})

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        dtypes = definition.dtypes(settings).values()
        if settings.dtype not in (*dtypes, Settings.dtype):
            return (
                f"no input follows dtype={settings.dtype}: each has a dtype of its own. "
                "Remove an input's `dtype`, or leave the setting out"
            )
        return super().refusal(definition, settings, backend)

    def named(self, definition: Definition) -> list[str]:
        return [*super().named(definition), *filter(None, [definition.options.get("reference")])]

    def truth(self, definition: Definition, settings: Settings) -> Truth:
        if "loss" in definition.options and settings.mode in ("eval", "train"):
            return Peers(f"{NO_PEER}. A `reference` cannot check a `loss`, so add another backend or variant")
        if reference := definition.options.get("reference"):
            return FunctionReference(
                definition,
                functools.partial(sources.in_working_tree, reference, definition.args),
                functools.partial(slow_imports, reference, backends.loadable()),
            )
        return Peers(f"{NO_PEER}; give it a `reference`")


KIND = UsersFunction()
