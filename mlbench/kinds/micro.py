"""`micro`: a set-up function for each backend, which returns the callable of no arguments that is timed."""

from mlbench import backends
from mlbench.cases import Definition
from mlbench.errors import Invalid
from mlbench.kinds.base import Entrant, Trial, Work
from mlbench.kinds.shared import targets
from mlbench.kinds.shared.user_code import UserCode, parts
from mlbench.worker import Settings
from mlbench.worker.kinds.micro import SETTINGS, VALUES


class Micro(UserCode):
    times_overhead = True
    applied = {**UserCode.applied, "mode": ("infer",), "layout": ("native",), "cache": ("warm",)}

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if written.inputs:
            raise Invalid(
                "inputs", "a micro benchmark makes its own data; remove `inputs`, or use `function`"
            )
        definition = super().resolve(written, settings)
        for args in (definition.args, *(entry["args"] for entry in definition.target.values())):
            for name in sorted(args.keys() & SETTINGS):
                raise Invalid("args", f"`{name}` is a setting, which the set-up function gets if it takes it")
        return definition

    def work(self, definition: Definition, settings: Settings) -> Work:
        return Work()

    def preload(self, trial: Trial, target: str) -> tuple[str, ...]:
        package = type(backends.backend(trial.settings.backend)).__module__
        if targets.split(target)[0] == f"{package}.micro":
            return tuple(parts(trial, ["micro"]))
        return super().preload(trial, target)

    def peer_group(self, case: Entrant) -> str:
        return super().peer_group(case) if case.peers == VALUES else case.id

    def unchecked(self, case: Entrant) -> str:
        return super().unchecked(case) if case.peers == VALUES else "it returns no values"


KIND = Micro()
