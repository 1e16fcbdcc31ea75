"""`mlbench bisect`."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from mlbench.cli import config
from mlbench.cli.log import Log
from mlbench.cli.process import ended_like_ctrl_c
from mlbench.cli.progress import TRUSTING, listing, short
from mlbench.cli.sweeps import announce, command_line
from mlbench.cli.terminal import console
from mlbench.config.sweep import plan
from mlbench.errors import INTERRUPTED, ConfigError
from mlbench.reporting import bisection as report
from mlbench.reporting.text import printable
from mlbench.results.archive import load
from mlbench.results.bisection import Line, Pair
from mlbench.results.gate import DEFAULT_THRESHOLD
from mlbench.results.records import Record
from mlbench.sweeps.bisection import running
from mlbench.sweeps.bisection.search import runs
from mlbench.sweeps.execution import Assignment


def bisect_command(options: Namespace) -> int:
    if options.cfg or options.package:
        return config.show(options)
    words = options.overrides
    if len(words) == 1 and ("=" not in words[0] or Path(words[0]).exists()):
        if options.threshold is not None:
            raise ConfigError(
                "--threshold: a bisection keeps the threshold that it began with. Leave it out, "
                "or start a new one"
            )
        return finish(Path(words[0]), options.format)
    if options.threshold == 0:
        raise ConfigError("--threshold: any two times differ by more than 0. Give one such as 2%")
    sweep = plan(words, options.config_dir)
    announce(sweep)
    command = command_line(options, "bisect")
    command += [f"--threshold={options.threshold * 100:g}%"] if options.threshold else []
    assignment = running.begin(sweep, command, options.threshold or DEFAULT_THRESHOLD)
    return finish(assignment.archive, options.format, assignment)


def finish(
    folder: Path, form: str = "table", assignment: Assignment | None = None, again: bool = False
) -> int:
    """Run what is left of it, and print what it found. Returns the exit status."""
    display, folder = Display(), short(folder)
    try:
        with ended_like_ctrl_c():
            found = running.run(folder, display, assignment, again)
    except KeyboardInterrupt:
        display.say(f"Interrupted. Finish with: {shlex.join(['mlbench', 'resume', str(folder)])}")
        return INTERRUPTED
    if form == "table":
        console().print(Text(report.as_text(found)), end="", soft_wrap=True)
    else:
        render = report.as_json if form == "json" else report.as_markdown
        sys.stdout.buffer.write(render(found, load(folder)).encode(errors="replace"))
    console(stderr=form != "table").print(Text(f"Archive: {printable(str(folder))}"), soft_wrap=True)
    return found.exit_status


class Display(Log, running.Watcher):
    """A line for each pair."""

    _subject = ""

    def trusting(self, code: list[str]) -> None:
        listing(TRUSTING, code)

    def starting(self, line: Line, points: Sequence[int], doing: str) -> None:
        places = " and ".join(str(point + 1) for point in points)
        labels = " to ".join(line.labels[point] for point in points)
        self._subject = f"{line.name}, {labels} ({places} of {len(line.cases)})"
        self.status(f"{doing} {self._subject}")

    def judged(self, line: Line, pair: Pair, confirming: bool) -> None:
        self.say(f"{self._subject}{' on fresh processes' if confirming else ''}: {report.change(pair)}")

    def finished(self, records: list[Record]) -> None:
        self.status("")
        for record in records:
            if not runs(record):
                self.say(
                    f"{self._subject}: skipped ({'unranked' if record.status == 'ok' else record.status})"
                )
