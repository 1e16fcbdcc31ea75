"""`matrix.exclude` and `baseline`: both pick out cases by the values that were asked for."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from mlbench.config.expanding.contenders import interpreter_label
from mlbench.config.language import settings, variables
from mlbench.config.language.names import Scope
from mlbench.config.reading.nested import leaves, listed, root
from mlbench.core import backends, catalog
from mlbench.errors import Invalid, unknown
from mlbench.graphs.operators.arguments import one_spelling
from mlbench.planning.contenders import Contender
from mlbench.settings import RESERVED


@dataclass(frozen=True)
class Rule:
    """Each key with the values that match. All the keys must match."""

    key: str
    workload: dict[str, list[Any]]
    contender: dict[str, list[Any]]

    def names(self) -> set[str]:
        return {root(key) for key in self.workload}

    def covers(self, benchmark: str, scope: Scope) -> bool:
        return all(self._value(key, benchmark, scope) in wanted for key, wanted in self.workload.items())

    def picks(self, contender: Contender) -> bool:
        return all(_has(contender, key, wanted) for key, wanted in self.contender.items())

    def _value(self, key: str, benchmark: str, scope: Scope) -> Any:
        if key == "benchmark":
            return benchmark
        if root(key) == "args":
            args = one_spelling(scope.fill(scope.written.get("args"), "args"))
            return dict(leaves({"args": args})).get(key)
        return scope.lookup(key, self.key) if "." in key else scope.value(key)


def exclusions(
    entries: list[Any], own: Collection[str], args: Collection[str], scope: Scope
) -> Iterator[Rule]:
    for index, entry in enumerate(entries):
        key = f"matrix.exclude.{index}"
        if not isinstance(entry, dict) or not entry:
            raise Invalid(key, f"expected names and values, as in {{backend: numpy}}, not {entry!r}")
        rule = Rule(key, {}, {})
        for name, value in leaves(scope.fill(entry, key), whole=set(catalog.MAPPINGS).difference(own)):
            if name == "benchmark":
                rule.workload[name] = list(map(str, listed(value)))
            elif root(name) in own or name in args or (root(name) == "args" and "args" in args):
                value = one_spelling(value) if root(name) == "args" else value
                # A list may be one value, such as a shape, or several.
                rule.workload[name] = [value, *listed(value)]
            elif name in catalog.WORKLOAD or settings.is_of_contenders(name):
                part = rule.workload if name in catalog.WORKLOAD else rule.contender
                part[name] = [_checked(name, item, f"{key}.{name}") for item in listed(value)]
            else:
                known = ["benchmark", *own, *args, *catalog.WORKLOAD, *catalog.CONTENDER]
                raise Invalid(f"{key}.{name}", unknown("name", name, known))
        yield rule


@dataclass(frozen=True)
class Baseline:
    """A bare word may be a backend, a tag, a variant or any other contender's value."""

    word: str | None
    values: dict[str, Any]
    # The settings whose words count. A newer setting's default must not capture a user's tag or variant.
    worded: Collection[str] = ()

    @classmethod
    def parse(cls, written: str | dict[str, Any] | None, swept: Collection[str]) -> "Baseline":
        if not isinstance(written, dict):
            return cls(written, {}, {*RESERVED, *catalog.GROUPS, *swept})
        asked = dict(leaves(written, whole=catalog.MAPPINGS))
        for key in asked:
            if not settings.is_of_contenders(key):
                raise Invalid("baseline", unknown("contender setting", key, catalog.CONTENDER))
        return cls(None, {key: _checked(key, value, "baseline") for key, value in asked.items()})

    def picks(self, contender: Contender) -> bool:
        if self.word is not None:
            # Only words count, since many settings share the numbers and switches.
            counted = (
                value
                for key, value in contender.asked.items()
                if root(key) in self.worded or value != catalog.DEFAULTS[key]
            )
            words = {each for each in (*counted, contender.values["compile"]) if isinstance(each, str)}
            return not words.isdisjoint(self._spellings(self.word))
        # `variant` is passed over for a benchmark that has no variants.
        return all(
            _has(contender, key, [value])
            for key, value in self.values.items()
            if key != "variant" or contender.asked[key] is not None
        )

    @staticmethod
    @functools.cache
    def _spellings(word: str) -> set[str | None]:
        other = [row.spellings.get(word.lower()) for row in catalog.ROWS.values()]
        return {word, settings.backend_name(word), *other}


def _has(contender: Contender, key: str, wanted: list[Any]) -> bool:
    if variables.is_one(key):
        return (contender.asked[variables.ENV] or {}).get(key.partition(".")[2]) in wanted
    return contender.asked[key] in wanted or contender.values[key] in wanted


def _checked(name: str, value: Any, key: str) -> Any:
    try:
        value = settings.checked(name, value)
    except Invalid as invalid:
        raise Invalid(key, invalid.problem) from invalid
    if name == "python" and value is not None:
        return interpreter_label(value)
    if name == "backend":
        if (backend := settings.backend_name(value)) in (None, catalog.ALL):
            # A shipped experiment may exclude a backend whose plugin is absent, but a typo must not pass.
            if value in backends.ORDER:
                return value
            raise Invalid(key, unknown("backend", value, backends.registered()))
        return backend
    return value
