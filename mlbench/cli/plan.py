"""`mlbench plan`: validate a sweep and list its cases."""

import itertools
from typing import Any

from mlbench.cases import Case, Comparison
from mlbench.cli import config, flags
from mlbench.cli.text import columns
from mlbench.planning.sweep import plan
from mlbench.reporting.text import counted, printable

USAGE = """usage: mlbench plan +experiment=NAME [KEY=VALUE,VALUE ...] [--config-dir DIR]

Validate a sweep and list its cases, running nothing. It takes what a run takes: see mlbench --help."""
HEADINGS = ("case", "benchmark", "workload", "inputs", "contender")


def main(argv: list[str]) -> int:
    given = flags.parse(argv, "mlbench plan")
    if given.help:
        print(USAGE)
        return 0
    if given.cfg:
        return config.show(given)
    sweep = plan(given.overrides, given.config_dirs)
    comparisons = sweep.plan.comparisons
    for experiment, group in itertools.groupby(comparisons, lambda comparison: comparison.experiment):
        rows = [HEADINGS, *(_row(comparison, case) for comparison in group for case in comparison.cases)]
        filled = [any(row[index] for row in rows[1:]) for index in range(len(HEADINGS))]
        print(printable(experiment))
        print(columns([list(itertools.compress(row, filled)) for row in rows], "  "), end="\n\n")
    print(f"{counted(len(sweep.plan.cases), 'case')} in {counted(len(comparisons), 'comparison')}")
    if sweep.left_out:
        print(f"max_flops left out {counted(sweep.left_out, 'workload')}")
    return 0


def _row(comparison: Comparison, case: Case) -> tuple[str, ...]:
    inputs = case.definition.inputs.items()
    shapes = " ".join(f"{name}={'x'.join(map(str, spec.shape)) or '()'}" for name, spec in inputs)
    others = {key: value for key, value in case.contender.items() if key != "backend"}
    contender = f"{case.settings.backend} {_pairs(others)}".rstrip()
    if case.id == comparison.baseline and len(comparison.cases) > 1:
        contender += " (baseline)"
    return case.id, comparison.benchmark, _pairs(comparison.axes), shapes, contender


def _pairs(values: dict[str, Any]) -> str:
    return " ".join(f"{key}={_word(value)}" for key, value in values.items())


def _word(value: Any) -> str:
    """A value as it would be typed on the command line."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_word(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_word, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)
