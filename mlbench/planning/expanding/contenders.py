"""The contenders that the C axes span, before any benchmark has its say."""

import itertools
import math
import os
import re
import shutil
from dataclasses import dataclass, field
from typing import Any

from mlbench import backends
from mlbench.errors import Invalid
from mlbench.planning.composing import Configs
from mlbench.planning.expanding.matrix import Matrix
from mlbench.planning.expanding.workloads import changed, is_idle
from mlbench.planning.language import settings
from mlbench.planning.language.names import Scope, mentions
from mlbench.planning.reading.nested import leaves

# Not a drive letter, as in C:\Python.
LABELLED = re.compile(r"(?![A-Za-z]:\\)([\w.+-]+):(.+)")


@dataclass(frozen=True)
class Interpreter:
    path: str
    # What stands for it in ids: its label, or its position among those that have none.
    identity: str | int


class Applied:
    """A contender on one variant of a benchmark."""

    def __init__(self, asked: dict[str, Any], uses: frozenset[str], interpreter: Interpreter | None) -> None:
        self.asked = asked
        self.decided = dict(asked)
        if asked["compile"] == settings.AUTO:
            self.decided["compile"] = backends.backend(asked["backend"]).compile[0]
        # As it will run: what the benchmark does not use is back at its default.
        self.values = self.decided | {key: settings.PLAIN[key] for key in asked if is_idle(key, uses)}
        self.fields = settings.fields(self.values)
        self.identity = changed(self.values) | ({"python": interpreter.identity} if interpreter else {})

    def has(self, key: str, wanted: list[Any]) -> bool:
        return self.asked[key] in wanted or self.decided[key] in wanted

    def words(self) -> set[str]:
        """What a bare `baseline=` may call it. Many settings share the numbers and switches."""
        return {value for value in (*self.asked.values(), self.decided["compile"]) if isinstance(value, str)}


@dataclass(frozen=True)
class Contender:
    # Every C setting as it was asked for, with `backend` one backend and `python` a label.
    asked: dict[str, Any]
    interpreter: Interpreter | None
    # The position of its backend on the backend axis.
    rank: int
    _applied: dict[tuple[str | None, frozenset[str]], Applied] = field(default_factory=dict)

    def applied(self, variant: str | None, uses: frozenset[str]) -> Applied:
        if (variant, uses) not in self._applied:
            self._applied[variant, uses] = Applied(self.asked | {"variant": variant}, uses, self.interpreter)
        return self._applied[variant, uses]


@dataclass(frozen=True)
class Choice:
    """One value of each C axis: one contender, or under `backend=all` one for each installed backend."""

    contenders: tuple[Contender, ...]
    is_all: bool


def interpreter_label(written: str) -> str:
    labelled = LABELLED.fullmatch(written)
    return labelled[1] if labelled else written


def installed() -> list[str]:
    return [name for name in backends.registered() if backends.installed(name)]


class Contenders:
    def __init__(self, matrix: Matrix, configs: Configs, interpreters: dict[str, Interpreter]) -> None:
        self.matrix = matrix
        self.configs = configs
        self.interpreters = interpreters
        self.axes = {key: matrix.axes[key] for key in matrix.contender_keys}
        self._refers = any(mentions(axis.values) for axis in self.axes.values())
        self._constant: list[Choice] | None = None
        self._ranks: dict[str, int] = {}

    def count(self) -> int:
        """At most this many for each workload and variant."""
        sizes = {key: len(axis.values) for key, axis in self.axes.items() if key != "variant"}
        names = self.axes["backend"].values if "backend" in self.axes else [settings.ALL]
        sizes["backend"] = sum(len(installed()) if name in (settings.ALL, None) else 1 for name in names)
        return math.prod(sizes.values())

    def at(self, scope: Scope) -> list[Choice]:
        if self._refers:
            return self._choices(scope)
        if self._constant is None:
            self._constant = self._choices(scope)
        return self._constant

    def _choices(self, scope: Scope) -> list[Choice]:
        options = {
            key: [self._assignment(key, scope.fill(value, key)) for value in axis.values]
            for key, axis in self.axes.items()
        }
        names = [option["backend"] for option in options.pop("backend", [{"backend": settings.ALL}])]
        # A backend's preset wins over the experiment's file, but not over the command line.
        typed = [key for key in options if self.axes[key].place.file is None]
        defaults = {key: settings.DEFAULTS[key] for key in settings.CONTENDER}
        choices = []
        for name, *assignments in itertools.product(names, *options.values()):
            asked = dict(defaults)
            wins: dict[str, Any] = {}
            for key, assignment in zip(options, assignments, strict=True):
                asked |= assignment
                wins |= assignment if key in typed else {}
            members = installed() if name == settings.ALL else [name]
            contenders = [
                self._contender(asked | self.configs.preset("backend", member) | wins, member)
                for member in members
            ]
            choices.append(Choice(tuple(contenders), name == settings.ALL))
        return choices

    def _assignment(self, key: str, value: Any) -> dict[str, Any]:
        if key == "backend":
            name = settings.checked(key, value)
            return {key: settings.backend_name(name) or name}
        if key != "ipu":
            return {key: settings.checked(key, value)}
        if isinstance(value, dict):
            return {name: settings.checked(name, item) for name, item in leaves(value, "ipu.")}
        return self.configs.preset("ipu", "default" if value is None else str(value))

    def _contender(self, asked: dict[str, Any], member: str) -> Contender:
        if asked["backend"] == settings.ALL:
            raise Invalid("backend", f"the preset {member} must name one backend")
        rank = self._ranks.setdefault(member, len(self._ranks))
        if asked["python"] is None:
            return Contender(asked, None, rank)
        label = interpreter_label(asked["python"])
        return Contender(asked | {"python": label}, self._interpreter(asked["python"], label), rank)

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
