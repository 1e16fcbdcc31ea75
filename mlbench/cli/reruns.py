"""`mlbench resume` and `mlbench replay`, which run an archive's plan."""

import os
from argparse import Namespace
from pathlib import Path

from mlbench.cli import bisection
from mlbench.cli.progress import TRUSTING, listing, run_and_show
from mlbench.cli.terminal import console
from mlbench.config.composition import Configs
from mlbench.config.hydra_loader import Launcher
from mlbench.config.library import Library
from mlbench.errors import ConfigError
from mlbench.reporting.text import printable
from mlbench.results.archive import load
from mlbench.sweeps import reruns
from mlbench.sweeps.bisection.running import NO_LAUNCHER, is_bisection


def resume_command(options: Namespace) -> int:
    out, launcher = _where(options.overrides)
    source = reruns.unpacked(load(options.archive), out)
    if is_bisection(source):
        if launcher:
            raise ConfigError(NO_LAUNCHER)
        return bisection.finish(source.path, again=options.failed)
    rerun = reruns.resume(source, options.failed)
    console(stderr=True).print(f"Comparisons to run: {len(rerun.assignment.comparisons)}")
    return _run(rerun, launcher)


def replay_command(options: Namespace) -> int:
    out, launcher = _where(options.overrides)
    source = load(options.archive)
    rerun = reruns.replay(source, out, ["mlbench", "replay", options.archive, *options.overrides])
    listing("This environment differs from the archive's", rerun.differences, "The environment is the same.")
    status = _run(rerun, launcher)
    changed = reruns.other_inputs(source, load(rerun.assignment.archive))
    listing(
        "These benchmarks did not get the inputs that they had, so their times may not be comparable", changed
    )
    return status or int(bool(changed))


def _run(rerun: reruns.Rerun, launcher: Launcher | None) -> int:
    listing(TRUSTING, rerun.code)
    return run_and_show(rerun.assignment, launcher)


def _where(overrides: list[str]) -> tuple[Path | None, Launcher | None]:
    """The folder and the launcher that the overrides name. Nothing else can be overridden."""
    out, rest = None, []
    for override in overrides:
        key, equals, value = override.partition("=")
        if key == "out" and value:
            out = Path(os.path.expanduser(value))
        elif equals and key.lstrip("+").startswith(("hydra/", "hydra.")):
            rest.append(override)
        else:
            raise ConfigError(
                f"{override}: an archive's plan is fixed. Only out=DIR and hydra/launcher=NAME can be given. "
                "To change a setting, run a new sweep."
            )
    launcher, warnings = Configs(Library()).rerun(rest) if rest else (None, [])
    for warning in warnings:
        console(stderr=True).print(printable(warning))
    return out, launcher
