"""Showing a sweep while it runs, and its table when it ends."""

import shlex
from pathlib import Path

from mlbench.api.progress import Display
from mlbench.cli.process import ended_like_ctrl_c
from mlbench.cli.terminal import console
from mlbench.config.hydra_loader import Launcher
from mlbench.errors import INTERRUPTED
from mlbench.reporting.console import show
from mlbench.reporting.text import printable
from mlbench.results.archive import load
from mlbench.sweeps.execution import Assignment
from mlbench.sweeps.launching import dispatch

TRUSTING = "About to run code that the archive carries or names"


def run_and_show(assignment: Assignment, launcher: Launcher | None) -> int:
    """Returns the command's exit status."""
    interrupted = False
    try:
        with ended_like_ctrl_c(), Display(assignment) as display:
            dispatch(assignment, launcher, display)
    except KeyboardInterrupt:
        interrupted = True
    archive = load(short(assignment.archive))
    show(archive, console())
    console().print(f"Archive: {printable(str(archive.path))}", soft_wrap=True)
    if interrupted:
        command = shlex.join(["mlbench", "resume", str(archive.path)])
        console(stderr=True).print(f"Interrupted. Finish with: {printable(command)}", soft_wrap=True)
        return INTERRUPTED
    fine = not archive.missing and not any(record.failed for record in archive.records)
    return 0 if fine and any(record.status == "ok" for record in archive.records) else 1


def listing(heading: str, items: list[str], otherwise: str | None = None) -> None:
    lines = [f"{heading}:", *(f"  {printable(item)}" for item in items)] if items else [otherwise]
    for line in filter(None, lines):
        console(stderr=True).print(line, soft_wrap=True)


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
