"""The console that every command prints to."""

import io
import sys

from rich.console import Console

# Output that goes to a pipe or a file has no width of its own, and must not be cut or wrapped.
PIPED_WIDTH = 10_000


def console(stderr: bool = False) -> Console:
    """A console on which users' text stays text. Rich itself honours NO_COLOR."""
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        # A benchmark's name may have letters that the stream's encoding lacks.
        stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() else PIPED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)
