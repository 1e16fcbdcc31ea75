"""Columns for the commands that answer at once. Laying out thousands of rows with rich takes seconds."""

import unicodedata
from collections.abc import Sequence

from mlbench.reporting.text import printable

GAP = "  "


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Rows with their cells lined up."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = [cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append((indent + GAP.join(padded)).rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))
