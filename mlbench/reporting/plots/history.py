"""One line of a history, with its steps."""

from dataclasses import dataclass

from mlbench.reporting import figures, histories
from mlbench.reporting.plots import fonts, lines, marks, rows
from mlbench.reporting.plots.marks import Mark
from mlbench.reporting.plots.sheet import INK, NORMAL, SMALL, SOFT, Sheet
from mlbench.reporting.sections import Section
from mlbench.results import history, times
from mlbench.results.records import Record


@dataclass(frozen=True)
class History:
    section: Section
    title: str
    line: history.Line

    @property
    def records(self) -> list[Record]:
        return self.line.records

    @property
    def as_ratios(self) -> bool:
        return any(point.ratio for point in (*self.line.points, *self.line.beside))

    @property
    def legend(self) -> list[str]:
        return [f"{'; '.join(histories.LEGEND)}."] if self.line.steps else []

    def draw(self, sheet: Sheet) -> None:
        line, entries = self.line, list(histories.entries(self.line))
        points = [lines.Point(x, entry.label, self._mark(entry.point)) for x, entry in enumerate(entries)]
        inside = len(line.points)
        series = [lines.Series("", 0, points[:inside]), lines.Series("", 1, points[inside:], joined=False)]
        sheet.paragraph(
            f"{fonts.shortened(self.title, 2 * rows.LONGEST_NAME)}: {self._what()}", NORMAL + 1, INK
        )
        steps = [x for x, entry in enumerate(entries) if entry.mark]
        sheet.y += 2 * SMALL if steps else 0
        axes = lines.draw(sheet, series, marks.ratio_tick if self.as_ratios else marks.time_tick)
        axes.set_xlim(-0.7, len(points) - 0.3)
        if self.as_ratios:
            axes.axhline(1, color=SOFT, linewidth=0.8, linestyle="--")
        for number, x in enumerate(steps):
            axes.axvline(x - 0.5, color=INK, linewidth=0.8, linestyle=":")
            above = {"xytext": (0, 3 + 10 * (number % 2)), "textcoords": "offset points", "ha": "center"}
            axes.annotate(entries[x].mark, (x - 0.5, 1), xycoords=("data", "axes fraction"), **above)
        first = [*(points[x] for x in steps), *points[inside:], points[0], points[inside - 1]]
        beside = f", then {histories.BESIDE.lower()}" if line.beside else ""
        lines.label(sheet, axes, [*first, *points], f"{histories.heading(line)}, oldest first{beside}")
        for mark, sentence in histories.remarks(line):
            sheet.paragraph(f"{mark} {sentence}", colour=INK)
        for entry in (entries[x] for x in steps if entries[x].subject):
            sheet.paragraph(f"{entry.label}: {fonts.shortened(entry.subject, rows.LONGEST_NAME)}")
        lines.explain(sheet, series)

    def _what(self) -> str:
        anchor = self.line.anchor
        if not (anchor and self.as_ratios):
            return "time per batch, on a log scale"
        time = " ".join(figures.time(times.shown(anchor), anchor.kind)).rstrip()
        return f"time relative to {histories.label(anchor, self.line.key)}, on a log scale. 1× is {time}"

    def _mark(self, point: history.Point) -> Mark:
        mark = marks.unplaced(point.record) if self.as_ratios else marks.of_time(point.record)
        if point.ratio:
            return mark.at(point.ratio.value, *point.ratio.interval())
        if point.uncompared:
            return mark.noting(figures.NOT_COMPARED)
        if not (self.as_ratios and point.record.ranked):
            return mark
        return mark.at(1.0) if point.record is self.line.anchor else mark.noting("no ratio")
