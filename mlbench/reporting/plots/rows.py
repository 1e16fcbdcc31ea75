"""A chart with a row for each point. Its name is on the left, and its figures and caveats on the right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlbench.reporting.plots import fonts, marks
from mlbench.reporting.plots.marks import Mark
from mlbench.reporting.plots.sheet import (
    FAILURE,
    FAINT,
    INK,
    LEADING,
    MARGIN,
    NORMAL,
    ROOM,
    SMALL,
    SOFT,
    WARNING,
    Sheet,
)

GAP, PADDING, BELOW_AXIS = 9, 3, 18
LINE = NORMAL * LEADING
# Of a group's name, a row's name, two figures and the caveats. Longer text wraps.
WIDEST = (130, 120, 105, 95, 95)
LONGEST_NAME, LONGEST_SHAPES = 120, 48
BAND = "#f3f5f8"


@dataclass(frozen=True)
class Entry:
    name: str
    mark: Mark
    # Which colour and symbol it has.
    index: int = 0
    ratio: str = ""
    time: str = ""


class Group(NamedTuple):
    name: str
    entries: list[Entry]
    shapes: str = ""


def draw(sheet: Sheet, groups: Sequence[Group], label: str, as_ratios: bool) -> None:
    entries = [(name, entry) for name, own, _ in groups for entry in own]
    texts = [(name, e.name, e.ratio, e.time, ", ".join(e.mark.caveats)) for name, e in entries]
    cells = [
        [
            sheet.lines(fonts.shortened(text, LONGEST_NAME), NORMAL, room)
            for text, room in zip(row, WIDEST, strict=True)
        ]
        for row in texts
    ]
    widths = [
        max((fonts.width(line, NORMAL) + GAP for cell in column for line in cell), default=0)
        for column in zip(*cells, strict=True)
    ]
    shapes = [
        sheet.lines(fonts.shortened(group.shapes, LONGEST_SHAPES), SMALL, WIDEST[0]) for group in groups
    ]
    widths[0] = max([widths[0], *(fonts.width(line, SMALL) + GAP for lines in shapes for line in lines)])
    left, width = MARGIN + sum(widths[:2]), ROOM - sum(widths)
    xs = [MARGIN + widths[0], *(left + width + GAP + sum(widths[2:column]) for column in (2, 3, 4))]

    top, rows = sheet.y, iter(cells)
    placed: dict[int, list[tuple[float, Mark]]] = {}
    bands, starts = [], []
    for group, detail in zip(groups, shapes, strict=True):
        start = sheet.y
        y = start + PADDING
        for entry in group.entries:
            name, *others = next(rows)
            starts += [y] if entry is not group.entries[0] else []
            colours = INK, INK, SOFT, FAILURE if entry.mark.failed else WARNING
            placed.setdefault(entry.index, []).append((y + NORMAL * 0.65, entry.mark))
            columns = zip(others, xs, colours, strict=True)
            y = max(y + LINE, *(sheet.write(lines, x, y, NORMAL, colour) for lines, x, colour in columns))
        below_name = sheet.write(name, MARGIN, start + PADDING, NORMAL)
        sheet.y = max(y, sheet.write(detail, MARGIN, below_name, SMALL, SOFT)) + PADDING - 1
        bands.append((start, sheet.y))

    axes = sheet.axes(left, top, width, sheet.y - top)
    for start, end in bands[::2]:
        beyond = (MARGIN / 2 - left) / width, (ROOM + MARGIN * 1.5 - left) / width
        axes.axhspan(start, end, *beyond, color=BAND, linewidth=0, zorder=0, clip_on=False)
    # Where names wrap, a rule shows which lines belong to one point.
    for y in starts if any(len(row[1]) > 1 for row in cells) else ():
        axes.axhline(y, (xs[0] - left) / width, 1, color=FAINT, linewidth=0.6, zorder=1, clip_on=False)
    every = [entry.mark for _, entry in entries]
    if as_ratios:
        marks.scale(axes, "x", [Mark(1.0), *every], marks.ratio_tick, width)
        axes.axvline(1, color=SOFT, linewidth=0.8, linestyle="--")
    else:
        marks.scale(axes, "x", every, marks.time_tick, width)
    for index, points in placed.items():
        marks.draw(axes, "x", points, index)
    axes.set(ylim=(sheet.y, top), yticks=[])
    axes.spines["left"].set_visible(False)
    middle = left + width / 2
    lines = sheet.lines(label, NORMAL, 2 * min(middle - MARGIN, MARGIN + ROOM - middle))
    sheet.y = sheet.write(lines, middle, sheet.y + BELOW_AXIS, NORMAL, ha="center") + PADDING
