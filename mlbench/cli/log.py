"""The progress of a search, whose length is not known beforehand."""

import sys
import time

from rich.text import Text

from mlbench.cli.progress import WAITING
from mlbench.cli.terminal import console
from mlbench.reporting.text import plain
from mlbench.sweeps.execution import Watcher


class Log(Watcher):
    """Lines that start with the time so far. On a terminal, the last line says what is running."""

    def __init__(self) -> None:
        self.console, self.started, self.has_waited = console(stderr=True), time.monotonic(), False

    def say(self, text: str) -> None:
        self.status("")
        minutes, seconds = divmod(round(time.monotonic() - self.started), 60)
        self.console.print(Text.assemble((f"{minutes}:{seconds:02} ", "dim"), plain(text)), soft_wrap=True)

    def status(self, text: str) -> None:
        if self.console.is_terminal:
            print(f"\r\x1b[K{plain(text)[: self.console.width - 1]}", end="", file=sys.stderr, flush=True)

    def waiting(self) -> None:
        if not self.has_waited:
            self.say(WAITING)
        self.has_waited = True

    def building(self, text: str) -> None:
        self.say(text)
