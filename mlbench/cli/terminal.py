"""The console that every command prints to, and plain columns."""

import sys
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console

from mlbench.reporting.text import printable

# Output that goes to a pipe or a file has no width of its own, and must not be cut or wrapped.
PIPED_WIDTH = 10_000


def console(stderr: bool = False) -> Console:
    """A console on which users' text stays text. Rich itself honours NO_COLOR."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else PIPED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Rows with their cells lined up. rich's Table would take seconds over a large plan."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(set_cell_size, row, widths))).rstrip() for row in cells)
