"""The contenders that the axes of the contender settings span."""

import itertools
import math
import os
import re
import shutil
from collections.abc import Mapping
from typing import Any

from mlbench.config.composition import Configs
from mlbench.config.expanding.matrix import Matrix
from mlbench.config.expanding.origins import Origins
from mlbench.config.language import settings, variables, versions
from mlbench.config.language.names import Scope, mentions
from mlbench.config.library import PRIMARY, SHIPPED
from mlbench.config.reading.nested import leaves
from mlbench.core import backends, catalog
from mlbench.errors import Invalid
from mlbench.planning.contenders import Contender, Interpreter

# Not a drive letter, as in C:\Python.
LABELLED = re.compile(r"(?![A-Za-z]:\\)([\w.+-]+):(.+)")


def interpreter_label(written: str) -> str:
    labelled = LABELLED.fullmatch(written)
    return labelled[1] if labelled else written


def installed() -> list[str]:
    return [name for name in backends.registered() if backends.installed(name)]


class Contenders:
    def __init__(
        self,
        matrix: Matrix,
        configs: Configs,
        interpreters: dict[str, Interpreter],
        env_set: Mapping[str, str] | None,
        origins: Origins,
    ) -> None:
        self.env_set = env_set
        self.origins = origins
        self.matrix = matrix
        self.configs = configs
        self.interpreters = interpreters
        self.axes = {key: matrix.axes[key] for key in matrix.contender_keys}
        self._refers = any(mentions(axis.values) for axis in self.axes.values())
        self._constant: list[dict[Contender, int]] | None = None
        self._ranks: dict[str, int] = {}

    def count(self) -> int:
        """At most this many for each workload and variant."""
        sizes = {key: len(axis.values) for key, axis in self.axes.items() if key != "variant"}
        for key in set(versions.KEYS).intersection(self.axes):
            sizes[key] = sizes[key] if self._refers else len(self._values(key, self.matrix.constants()))
        names = self.axes["backend"].values if "backend" in self.axes else [catalog.ALL]
        sizes["backend"] = sum(len(installed()) if name in (catalog.ALL, None) else 1 for name in names)
        return math.prod(sizes.values())

    def given(self) -> set[str]:
        """The settings that are not left to their defaults, and the names that are the user's own."""
        found = {key for key, axis in self.axes.items() if axis.place.file != SHIPPED / f"{PRIMARY}.yaml"}
        found.update(key for name in self._ranks for key in self.configs.preset("backend", name))
        if "backend" not in self.axes or catalog.ALL in self.axes["backend"].values:
            found.discard("backend")
        return found.union(self.matrix.own)

    def at(self, scope: Scope) -> list[dict[Contender, int]]:
        """For each combination of values: one contender, or under `backend=all` one per installed backend.

        Each comes with the position of its backend on the backend axis.
        """
        if self._refers:
            return self._combinations(scope)
        if self._constant is None:
            self._constant = self._combinations(scope)
        return self._constant

    def _combinations(self, scope: Scope) -> list[dict[Contender, int]]:
        options = {
            key: [self._assignment(key, each) for each in self._values(key, scope)] for key in self.axes
        }
        names = [option["backend"] for option in options.pop("backend", [{"backend": catalog.ALL}])]
        # A backend's preset wins over the experiment's file, but not over the command line.
        typed = [key for key in options if self.axes[key].place.file is None]
        combinations = []
        for name, *assignments in itertools.product(names, *options.values()):
            asked: dict[str, Any] = {}
            wins: dict[str, Any] = {}
            for key, assignment in zip(options, assignments, strict=True):
                asked |= assignment
                wins |= assignment if key in typed else {}
            members = installed() if name == catalog.ALL else [name]
            combination = {}
            for member in members:
                contender = self._contender(asked | self.configs.preset("backend", member) | wins, member)
                combination[contender] = self._ranks.setdefault(member, len(self._ranks))
            combinations.append(combination)
        return combinations

    def _values(self, key: str, scope: Scope) -> list[Any]:
        values = [scope.fill(value, key) for value in self.axes[key].values]
        if key not in versions.KEYS:
            return values
        python = (
            settings.checked("python", self._values("python", scope)[0]) if "python" in self.axes else None
        )
        path = python and self._interpreter(python, interpreter_label(python)).path
        return self.origins.labels(key, values, path)

    def _assignment(self, key: str, value: Any) -> dict[str, Any]:
        if key == "backend":
            name = settings.checked(key, value)
            return {key: settings.backend_name(name) or name}
        if key == variables.ENV:
            # One key for each, so that a backend's preset keeps the variables that are not named here.
            return {f"{key}.{name}": text for name, text in (settings.checked(key, value) or {}).items()}
        if key not in catalog.GROUPS:
            return {key: settings.checked(key, value)}
        if isinstance(value, dict):
            return {name: settings.checked(name, item) for name, item in leaves(value, f"{key}.")}
        return self.configs.preset(key, "default" if value is None else str(value))

    def _contender(self, asked: dict[str, Any], member: str) -> Contender:
        if asked["backend"] == catalog.ALL:
            raise Invalid("backend", f"the preset {member} must name one backend, as in `backend: torch`")
        origin = self.origins.of(asked)
        if asked.get("python") is None:
            return Contender(asked, None, self.env_set, origin)
        label = interpreter_label(asked["python"])
        interpreter = self._interpreter(asked["python"], label)
        return Contender(asked | {"python": label}, interpreter, self.env_set, origin)

    def _interpreter(self, written: str, label: str) -> Interpreter:
        typed = written if label == written else written.removeprefix(f"{label}:")
        found = shutil.which(os.path.expanduser(typed))
        if found is None:
            raise Invalid("python", f"there is no program {typed}; give a path such as old/bin/python")
        # Not resolved: a virtual environment's python is a symlink, and its target is another environment.
        path = os.path.abspath(found)
        position = sum(isinstance(known.identity, int) for known in self.interpreters.values())
        known = self.interpreters.setdefault(
            label, Interpreter(path, position if label == written else label)
        )
        if known.path != path:
            raise Invalid("python", f"the label {label} is given to both {known.path} and {path}; rename one")
        return known
