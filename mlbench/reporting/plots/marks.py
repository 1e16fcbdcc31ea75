"""A case as a point: where it lies, what a reader must know about it, or why it has no place."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from mlbench.reporting import figures, findings, qualities
from mlbench.reporting.plots import fonts
from mlbench.reporting.plots.sheet import SMALL, style
from mlbench.results import quality, times
from mlbench.results.records import Record

# These notes are about figures that no picture shows.
OTHER_NOTES = ("latency", "latency_load", "latency_clock", "profile", "not_kept")
UNCHECKED = figures.AGAINST["none"]
# An axis reaches this factor beyond its middle. One that only spanned the noise would make it look eventful.
LEAST_SPAN = 1.1
# An interval that reaches further than this factor beyond all the points runs off the axis.
MOST_REACH = 4
FEWEST_TICKS, MOST_TICKS = 4, 7
ROUND = ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7))


@dataclass(frozen=True)
class Mark:
    # None where it has no place on the axis, and then the caveats say why.
    value: float | None = None
    low: float | None = None
    high: float | None = None
    caveats: tuple[str, ...] = ()
    failed: bool = False

    def at(self, value: float, low: float | None = None, high: float | None = None) -> "Mark":
        return replace(self, value=value, low=low, high=high) if 0 < value < math.inf else self

    def noting(self, *caveats: str) -> "Mark":
        return replace(self, caveats=(*caveats, *self.caveats))


def notes(record: Record) -> list[str]:
    return [note.heading for note in findings.notes([("", record)]) if note.heading not in OTHER_NOTES]


def unplaced(record: Record) -> Mark:
    if record.status != "ok":
        why = [record.status, *([qualities.brief(record)] if record.quality else [])]
        return Mark(caveats=tuple(why), failed=record.failed)
    if not record.ranked:
        return Mark(caveats=("unranked" if record.unranked else "not timed",))
    caveats = [qualities.marked(record)] if quality.lossy(record) else []
    caveats += [UNCHECKED] if record.check.against == "none" else []
    return Mark(caveats=tuple(dict.fromkeys([*caveats, *notes(record)])))


def of_time(record: Record) -> Mark:
    time = times.shown(record)
    return unplaced(record).at(*time) if time and record.ranked else unplaced(record)


def time_tick(seconds: float) -> str:
    return figures.tick(seconds, figures.TIME_UNITS)


def ratio_tick(ratio: float) -> str:
    return f"{ratio:g}×"


def scale(axes: Axes, along: str, marks: Iterable[Mark], text: Callable[[float], str], length: float) -> None:
    """Make the `x` or `y` axis logarithmic, so that twice as fast lies as far away as twice as slow."""
    marks = list(marks)
    values = [mark.value for mark in marks if mark.value]
    axis = getattr(axes, f"{along}axis")
    if not values:
        axis.set_visible(False)
        return
    ends = [*values, *(end for mark in marks for end in (mark.low, mark.high) if end is not None)]
    low, high = max(min(ends), min(values) / MOST_REACH), min(max(ends), max(values) * MOST_REACH)
    middle, reach = math.sqrt(low * high), max((high / low) ** 0.58, LEAST_SPAN)
    low, high = middle / reach, middle * reach
    axes.set(**{f"{along}scale": "log", f"{along}lim": (low, high)})
    candidates = _ticks(low, high)
    label = max(fonts.width(text(tick), SMALL) for tick in candidates) if along == "x" else SMALL
    apart = (label + SMALL / 2) / length * math.log(high / low)
    ticks: list[float] = []
    # From 1 outwards, so that an axis of ratios always names the baseline's place.
    for tick in sorted(candidates, key=lambda tick: abs(math.log(tick))):
        if all(abs(math.log(tick / other)) >= apart for other in ticks):
            ticks.append(tick)
    axis.set_ticks(ticks, list(map(text, ticks)))
    axis.set_minor_locator(NullLocator())
    axis.grid(True)


def draw(axes: Axes, along: str, marks: Sequence[tuple[float, Mark]], index: int, size: float = 5) -> None:
    """Points with their intervals, each at its place across the axis. One with a caveat is hollow."""
    colour, symbol = style(index)["color"], style(index)["marker"]

    def plot(points: Sequence[tuple[float, float]], **more: Any) -> None:
        if points:
            places, values = zip(*points, strict=True)
            axes.plot(*((values, places) if along == "x" else (places, values)), color=colour, **more)

    bars = [(at, end) for at, m in marks if m.low and m.high for end in (m.low, m.high, math.nan)]
    plot(bars, linewidth=1, marker="|" if along == "x" else "_", markersize=size, label="intervals")
    for label, face in ("solid", colour), ("hollow", "white"):
        points = [(at, m.value) for at, m in marks if m.value and bool(m.caveats) == (label == "hollow")]
        plot(
            points, linestyle="", marker=symbol, markersize=size, markerfacecolor=face, label=label, zorder=3
        )


def _ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    sparse = [power for power in powers if power % math.ceil(len(powers) / (MOST_TICKS + 2)) == 0]
    for steps in ROUND:
        ticks = [tick for power in sparse for step in steps if low <= (tick := step * 10.0**power) <= high]
        if len(ticks) >= FEWEST_TICKS:
            return ticks
    even = MaxNLocator(MOST_TICKS + 1, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [tick for tick in even if low <= tick <= high]
