"""The console that every command prints to, and plain columns."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from mlbench.api.terminal import console as console
from mlbench.reporting.text import printable


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Rows with their cells lined up. rich's Table would take seconds over a large plan."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(set_cell_size, row, widths))).rstrip() for row in cells)
