"""What a plan gives a bisection to search: one line for each workload and contender."""

import math
from collections.abc import Iterator
from dataclasses import replace

from mlbench.core.catalog import typed
from mlbench.core.plan import Case, Comparison, Plan
from mlbench.errors import ConfigError
from mlbench.results.bisection import Line
from mlbench.versions.requirements import bare_version, package

KEYS = ("install", "rev")


def lines(plan: Plan) -> list[Line]:
    """Raises ConfigError."""
    key = _key(plan)
    found = [line for comparison in plan.comparisons for line in _of(comparison, key)]
    if not found:
        raise ConfigError(
            f"{key}: there is only one release or commit, and so nothing to search. Give a wider range"
        )
    facts = [_facts(line) for line in found]
    differing = {name for each in facts for name in each if each[name] != facts[0].get(name)}
    return [
        replace(line, name=" ".join([line.name, *(f"{k}={v}" for k, v in own.items() if k in differing)]))
        for line, own in zip(found, facts, strict=True)
    ]


def _key(plan: Plan) -> str:
    """That of the range. Without one, a list of values is searched in its order."""
    ranges = {case.point.key for case in plan.cases if case.point}
    lists = {key for key in KEYS if len({getattr(case.settings, key) for case in plan.cases}) > 1}
    if len(keys := ranges or lists) != 1:
        raise ConfigError("bisect searches one range, as in install=numpy@2.0..2.4 or rev=v1.0..HEAD")
    return next(iter(keys))


def _of(comparison: Comparison, key: str) -> Iterator[Line]:
    alike: dict[str, list[Case]] = {}
    for case in comparison.cases:
        others = case.settings.to_json() | {key: None}
        alike.setdefault(repr(others), []).append(case)
    for cases in alike.values():
        # A `baseline` comes first, wherever in the range it is.
        if _index(cases[0]) < math.inf:
            cases.sort(key=_index)
        if len(cases) > 1:
            yield Line(comparison, tuple(cases), key, _labels(cases, key), comparison.benchmark)


def _index(case: Case) -> float:
    return case.point.index if case.point else math.inf


def _labels(cases: list[Case], key: str) -> tuple[str, ...]:
    written = [typed(getattr(case.settings, key)) for case in cases]
    if key == "install" and len(set(map(package, written))) == 1:
        written = list(map(bare_version, written))
    return tuple(case.point.label if case.point else text for case, text in zip(cases, written, strict=True))


def _facts(line: Line) -> dict[str, str]:
    comparison = line.comparison
    found = {"experiment": comparison.experiment, **comparison.axes, **line.cases[0].contender}
    return {name: typed(value) for name, value in found.items() if name != line.key and value is not None}
