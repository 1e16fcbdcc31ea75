"""Showing a sweep while it runs: on a terminal, in a log or in a notebook."""

import html
import sys
import textwrap
import time
from typing import Any

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column
from rich.text import Text

from mlbench.api.terminal import console
from mlbench.core.plan import Comparison
from mlbench.reporting.names import label
from mlbench.reporting.text import printable
from mlbench.results.records import Record
from mlbench.sweeps.execution import Assignment, Watcher

# The table gives each failure in full. While the sweep runs, this many characters say whether to stop it.
BRIEF_REASON = 50


def display(assignment: Assignment) -> "Display":
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return (InNotebook if hasattr(shell, "kernel") else Display)(assignment)


class Display(Watcher):
    """A bar on a terminal, else a line per comparison. No thread redraws it while workers are timed."""

    def __init__(self, assignment: Assignment) -> None:
        self.cases = cases = sum(len(comparison.cases) for comparison, _ in assignment.comparisons)
        self.done, self.started = 0, time.monotonic()
        # How many cases' worth is done of each comparison that is running, by experiment and workload.
        self.partly: dict[tuple[str, str], float] = {}
        self.console = console(stderr=True)
        self.bar = Progress(
            TextColumn("{task.description}", markup=False, table_column=Column(width=28, no_wrap=True)),
            BarColumn(bar_width=None),
            TextColumn("{task.fields[count]}"),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}"),
            console=self.console,
            auto_refresh=False,
            transient=True,
            disable=not self.console.is_terminal,
        )
        self.task = self.bar.add_task("starting", total=cases, count=f"0/{cases}", left="")

    def __enter__(self) -> "Display":
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def waiting(self, message: str) -> None:
        self.console.print(Text(printable(message)), soft_wrap=True)

    def building(self, text: str) -> None:
        self.console.print(Text(printable(text)), soft_wrap=True)

    def progress(self, comparison: Comparison, share: float) -> None:
        if not self.done and not self.partly:
            # The wait for a first turn on the CPUs says nothing of how long the rest will take.
            self.started = time.monotonic()
        self.partly[comparison.experiment, comparison.workload] = share * len(comparison.cases)
        self._draw(description=printable(comparison.benchmark))

    def lost(self, reason: str) -> None:
        self.console.print(Text.assemble(("A job failed: ", "bold red"), printable(reason)), soft_wrap=True)

    def finished(self, records: list[Record]) -> None:
        self.done += len(records)
        for record in records:
            self.partly.pop((record.experiment, record.workload), None)
            if record.failed:
                reason = textwrap.shorten(printable(record.reason or ""), BRIEF_REASON, placeholder=" ...")
                line = Text.assemble((record.status, "bold red"), f" {label(record)}: {reason}")
                self.console.print(line, soft_wrap=True)
        self._draw()
        self._count()

    def _count(self) -> None:
        if self.bar.disable:
            self.console.print(f"{self.done}/{self.cases} cases {self._left()}".rstrip())

    def _draw(self, **fields: Any) -> None:
        count, done = f"{self.done}/{self.cases}", self.done + sum(self.partly.values())
        self.bar.update(self.task, completed=done, count=count, left=self._left(), refresh=True, **fields)

    def _left(self) -> str:
        done = self.done + sum(self.partly.values())
        if not done or done >= self.cases:
            return ""
        minutes, seconds = divmod(round((time.monotonic() - self.started) * (self.cases / done - 1)), 60)
        return f"({minutes}:{seconds:02} left)"


class InNotebook(Display):
    """The browser's own bar, which needs no widgets. It is emptied at the end."""

    def __enter__(self) -> "Display":
        from IPython.display import DisplayHandle

        self.handle = DisplayHandle()
        self.handle.display({"text/plain": "starting"}, raw=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.handle.update({"text/plain": "", "text/html": ""}, raw=True)

    def _count(self) -> None:
        """The bar has it."""

    def _draw(self, **fields: Any) -> None:
        super()._draw(**fields)
        (task,) = self.bar.tasks
        text = f"{task.description} {task.fields['count']} {task.fields['left']}".rstrip()
        bar = f'<progress value="{task.completed}" max="{self.cases}"></progress> {html.escape(text)}'
        self.handle.update({"text/plain": text, "text/html": bar}, raw=True)
