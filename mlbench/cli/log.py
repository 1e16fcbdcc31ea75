"""The progress of a search, whose length is not known beforehand."""

import sys
import time

from rich.text import Text

from mlbench.cli.terminal import console
from mlbench.reporting.text import plain
from mlbench.sweeps.execution import Watcher


class Log(Watcher):
    """Lines that start with the time so far. On a terminal, the last line says what is running."""

    def __init__(self) -> None:
        self.console, self.started = console(stderr=True), time.monotonic()

    def say(self, text: str) -> None:
        self.status("")
        minutes, seconds = divmod(round(time.monotonic() - self.started), 60)
        self.console.print(Text.assemble((f"{minutes}:{seconds:02} ", "dim"), plain(text)), soft_wrap=True)

    def status(self, text: str) -> None:
        if self.console.is_terminal:
            print(f"\r\x1b[K{plain(text)[: self.console.width - 1]}", end="", file=sys.stderr, flush=True)

    def waiting(self, message: str) -> None:
        self.say(message)

    def building(self, text: str) -> None:
        self.say(text)
