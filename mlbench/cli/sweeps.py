"""`mlbench run` and `mlbench plan`, which take overrides."""

import argparse
import itertools
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from rich.console import Console

from mlbench.cli import config
from mlbench.cli.terminal import columns, console
from mlbench.config.sweep import Sweep, plan
from mlbench.core import catalog
from mlbench.core.plan import Case, Comparison
from mlbench.errors import INTERRUPTED
from mlbench.reporting.text import counted, printable
from mlbench.results.writing import CONFIGS

HEADINGS = ("case", "benchmark", "workload", "inputs", "contender")
# With these, `tune` would search nothing else, or find the folder taken.
SWEPT = rf"\+*(out=|({'|'.join(catalog.CONTENDER)})=.*,)"


def run_command(options: argparse.Namespace) -> int:
    if options.cfg or options.package:
        return config.show(options)
    sweep = plan(options.overrides, options.config_dir)
    # Imported once the plan is known to be good, so that a mistake is answered sooner.
    from mlbench.cli.progress import run_and_show, short
    from mlbench.sweeps.execution import begin

    announce(sweep)
    assignment = begin(sweep, command_line(options))
    status = run_and_show(assignment, sweep.launcher)
    if sweep.configs and status != INTERRUPTED:
        _say_what_next(short(assignment.archive), sweep, options)
    return status


def announce(sweep: Sweep) -> None:
    if sweep.left_out:
        console(stderr=True).print(f"max_flops leaves out {counted(sweep.left_out, 'workload')}.")
    for warning in sweep.warnings:
        print(printable(warning), file=sys.stderr)


def command_line(options: argparse.Namespace, *command: str) -> list[str]:
    folders = (f"--config-dir={folder}" for folder in options.config_dir)
    return ["mlbench", *command, *folders, *options.overrides]


def say_where(archive: Path, sweep: Sweep, to: Console) -> None:
    """Where the archive has the experiment that the command line stood for."""
    for name in sweep.configs:
        path = shlex.quote(str(archive / CONFIGS / f"{name}.yaml"))
        run = f"mlbench +experiment={Path(name).name}"
        line = f"To extend this experiment, copy {path} to conf/experiment/ and run: {run}"
        to.print(printable(line), soft_wrap=True)


def _say_what_next(archive: Path, sweep: Sweep, options: argparse.Namespace) -> None:
    """Someone who wrote no experiment has asked a question, and gets its answer in words."""
    from mlbench.reporting.answers import fastest
    from mlbench.results.archive import load

    sentences = list(fastest(load(archive).records))
    for line in ["", *sentences]:
        console().print(line, style="bold", soft_wrap=True)
    if sentences and not any(case.settings.variant for case in sweep.plan.cases):
        words = [word for word in options.overrides if not re.match(SWEPT, word)]
        tune = shlex.join(["mlbench", "tune", *words])
        console().print(printable(f"To search threads, compilers and precision too: {tune}"), soft_wrap=True)
    say_where(archive, sweep, console())


def plan_command(options: argparse.Namespace) -> int:
    if options.cfg or options.package:
        return config.show(options)
    sweep = plan(options.overrides, options.config_dir)
    comparisons = sweep.plan.comparisons
    for experiment, group in itertools.groupby(comparisons, lambda comparison: comparison.experiment):
        rows = [HEADINGS, *(_row(comparison, case) for comparison in group for case in comparison.cases)]
        filled = [any(row[index] for row in rows[1:]) for index in range(len(HEADINGS))]
        print(printable(experiment))
        print(columns([list(itertools.compress(row, filled)) for row in rows], "  "), end="\n\n")
    print(f"{counted(len(sweep.plan.cases), 'case')} in {counted(len(comparisons), 'comparison')}")
    if sweep.left_out:
        print(f"max_flops left out {counted(sweep.left_out, 'workload')}")
    for warning in sweep.warnings:
        print(printable(warning))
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
    return " ".join(f"{key}={catalog.typed(value)}" for key, value in values.items())
