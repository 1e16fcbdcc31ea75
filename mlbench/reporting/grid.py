"""Aligned, styled lines for a terminal.

rich's Table takes about a millisecond a cell and crops what does not fit, so columns are laid out here
and rich only writes them. Text never passes through its markup.
"""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

GAP = 2
# One character for one, so that columns stay aligned.
ASCII = str.maketrans("µ×–─±·", "ux--~|")


class Span(NamedTuple):
    text: str
    style: str = ""


Line = list[Span]
BLANK = Span("")


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[Span]
    right: bool = False
    gap: int = GAP


def width(line: Iterable[Span]) -> int:
    return sum(cell_len(span.text) for span in line)


def pad(line: Line, size: int) -> Line:
    return [*line, Span(" " * (size - width(line)))]


def align(columns: Sequence[Column]) -> list[Line]:
    """The headings and then each row, all equally wide. A column with nothing in it is left out."""
    lines: list[Line] = [[] for _ in range(len(columns[0].cells) + 1)]
    for column in columns:
        if not any(cell.text for cell in column.cells):
            continue
        cells = [Span(column.heading, "dim"), *column.cells]
        size = max(cell_len(cell.text) for cell in cells)
        gap = " " * column.gap if lines[0] else ""
        for line, (text, style) in zip(lines, cells, strict=True):
            fill = " " * (size - cell_len(text))
            line.append(Span(gap + (fill + text if column.right else text + fill), style))
    return lines


def table(columns: Sequence[Column]) -> list[Line]:
    heading, *rows = align(columns)
    return [heading, rule(width(heading)), *rows]


def rule(size: int) -> Line:
    return [Span("─" * size, "dim")]


def fill(words: Iterable[str], size: int, separator: str = " ") -> list[str]:
    """As many whole words to a line as fit."""
    lines: list[str] = []
    for word in words:
        if lines and cell_len(lines[-1] + separator + word) <= size:
            lines[-1] += separator + word
        else:
            lines.append(word)
    return lines


def paragraph(text: str, size: int, style: str = "", lead: Span = BLANK) -> list[Line]:
    """Wrapped text, hanging from `lead`. A path or a number is never broken."""
    indent = cell_len(lead.text)
    parts = textwrap.wrap(text, max(size - indent, 20), break_long_words=False, break_on_hyphens=False)
    return [[Span(" " * indent) if i else lead, Span(part, style)] for i, part in enumerate(parts)]


def write(lines: Iterable[Line], console: Console) -> None:
    encoding = console.encoding
    segments = []
    for line in lines:
        spans = list(line)
        while spans and not spans[-1].text.strip():
            spans.pop()
        for index, (text, style) in enumerate(spans, 1):
            if index == len(spans):
                text = text.rstrip()
            if not encoding.startswith("utf"):
                text = text.translate(ASCII).encode(encoding, "replace").decode(encoding)
            segments.append(Segment(text, Style.parse(style) if style else None))
        segments.append(Segment.line())
    console.print(Segments(segments), end="", crop=False)
