"""A chart of points joined by lines. What has no place is a gap and a cross, and is named below."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from mlbench.reporting.plots import fonts, marks
from mlbench.reporting.plots.marks import Mark
from mlbench.reporting.plots.sheet import FAILURE, MARGIN, NORMAL, ROOM, SMALL, SOFT, WARNING, Sheet, style
from mlbench.reporting.text import listed

HEIGHT, LEFT, RIGHT, BELOW_AXIS = 190, 46, 24, 18
# From one series' crosses to the next's.
CROSSES_APART = 8
LONGEST_LABEL = 24


class Point(NamedTuple):
    x: float
    label: str
    mark: Mark


class Series(NamedTuple):
    name: str
    # Which colour, symbol and dashes it has.
    number: int
    points: Sequence[Point]
    joined: bool = True


def draw(sheet: Sheet, series: Sequence[Series], tick: Callable[[float], str]) -> Axes:
    sheet.y += SMALL
    every = [point.mark for each in series for point in each.points]
    height = HEIGHT if any(mark.value for mark in every) else SMALL
    axes = sheet.axes(MARGIN + LEFT, sheet.y, ROOM - LEFT - RIGHT, height)
    sheet.y += height
    marks.scale(axes, "y", every, tick, height)
    crossed = 0
    for each in series:
        look = style(each.number)
        if each.joined:
            xs, ys = [p.x for p in each.points], [p.mark.value or math.nan for p in each.points]
            axes.plot(xs, ys, **look | {"marker": ""}, linewidth=1.2)
        size = 5 if len(each.points) <= 50 else 3.5
        marks.draw(axes, "y", [(p.x, p.mark) for p in each.points], each.number, size)
        if gaps := [point.x for point in each.points if point.mark.value is None]:
            # Below the axis, where a cross cannot be taken for a short time.
            ys = [-(crossed + 0.8) * CROSSES_APART / height] * len(gaps)
            where = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(gaps, ys, "x", color=look["color"], markersize=size, label="gaps", **where)
            crossed += 1
    axes.tick_params("x", pad=3.5 + crossed * CROSSES_APART)
    sheet.y += crossed * CROSSES_APART
    return axes


def label(sheet: Sheet, axes: Axes, points: Iterable[Point], title: str) -> None:
    """Name the axis of x, and as many of the points as have room, the earlier ones first."""
    along = axes.transScale + axes.transLimits
    shown: dict[float, tuple[float, float, str]] = {}
    for point in points:
        text = sheet.lettered(fonts.shortened(point.label, LONGEST_LABEL))
        place, half = (
            along.transform((point.x, 1))[0] * (ROOM - LEFT - RIGHT),
            fonts.width(text, SMALL) / 2 + 4,
        )
        if all(abs(place - other) >= half + theirs for other, theirs, _ in shown.values()):
            shown[point.x] = place, half, text
    texts = [text for *_, text in shown.values()]
    axes.set_xticks(list(shown), texts, family=[*fonts.families("".join(texts)), "sans-serif"])
    axes.set_xticks([], minor=True)
    middle = MARGIN + LEFT + (ROOM - LEFT - RIGHT) / 2
    lines = sheet.lines(title, NORMAL, ROOM - 2 * LEFT)
    sheet.y = sheet.write(lines, middle, sheet.y + BELOW_AXIS, NORMAL, ha="center") + SMALL / 2


def explain(sheet: Sheet, series: Sequence[Series]) -> None:
    """A line for each cause of a cross or a hollow point."""
    causes: dict[tuple[str, str], dict[str, list[str]]] = {}
    for each in series:
        for _, where, mark in each.points:
            caveats = ", ".join(mark.caveats)
            if mark.value is None:
                keys = [(f"× {caveats or 'no figure'}", FAILURE if mark.failed else SOFT)]
            else:
                keys = [(f"○ {caveat}", WARNING) for caveat in mark.caveats]
            for key in keys:
                causes.setdefault(key, {}).setdefault(each.name, []).append(where)
    drawn = sum(point.mark.value is not None for each in series for point in each.points)
    for (cause, colour), places in causes.items():
        named = [f"{name} at {listed(own)}" if name else listed(own) for name, own in places.items()]
        if colour == WARNING and sum(map(len, places.values())) == drawn:
            named = ["every point"]
        sheet.paragraph(f"{cause}: {'; '.join(named)}", colour=colour)
