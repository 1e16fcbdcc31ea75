"""Time or throughput along a numeric axis."""

from dataclasses import dataclass

from mlbench.errors import ConfigError
from mlbench.reporting import figures, names, overview
from mlbench.reporting.plots import fonts, lines, marks, rows
from mlbench.reporting.plots.marks import Mark
from mlbench.reporting.plots.sheet import INK, NORMAL, Sheet
from mlbench.reporting.sections import Section
from mlbench.results import ranking
from mlbench.results.records import Record


@dataclass(frozen=True)
class Scaling:
    section: Section
    curve: overview.Curve
    # All of the section's series along this axis, so that each looks the same in every chart.
    order: tuple[str, ...]
    # `time` or `throughput`. None goes by the unit.
    y: str | None
    legend = ()

    @property
    def records(self) -> list[Record]:
        return [record for points in self.curve.series.values() for _, record in points]

    def draw(self, sheet: Sheet) -> None:
        unit = self._unit()
        series = [
            lines.Series(
                fonts.shortened(name, rows.LONGEST_NAME),
                self.order.index(name),
                [lines.Point(x, names.value(x), self._mark(record, unit)) for x, record in points],
            )
            for name, points in self.curve.series.items()
        ]
        what = f"{unit}, higher is faster" if unit else "time per batch, lower is faster"
        title = fonts.shortened(self.curve.title, 2 * rows.LONGEST_NAME)
        sheet.paragraph(f"{title}: {what}", NORMAL + 1, INK)
        sheet.legend([(each.name, each.number) for each in series])
        axes = lines.draw(sheet, series, _rate_tick if unit else marks.time_tick)
        points = sorted((point for each in series for point in each.points), key=lambda point: point.x)
        is_positive = points[0].x > 0
        axes.set_xscale("log" if is_positive else "linear")
        axes.update_datalim([(point.x, 1) for point in points], updatey=False)
        axes.autoscale(axis="x")
        scales = "both axes are logarithmic" if is_positive else "the other axis is logarithmic"
        lines.label(sheet, axes, [points[0], points[-1], *points], f"{self.curve.axis} ({scales})")
        lines.explain(sheet, series)

    def _unit(self) -> str | None:
        """That of the throughput, if the chart shows that."""
        units = {figures.items_unit(r) if r.items_per_second else None for r in self.records if r.ranked}
        if self.y == "time" or not units or (self.y is None and units != {"tokens/s"}):
            return None
        if None in units or len(units) > 1:
            raise ConfigError(
                f"--y throughput: the cases of {self.curve.title} do not all count the same items. "
                "Use --y time."
            )
        return units.pop()

    def _mark(self, record: Record, unit: str | None) -> Mark:
        mark = marks.of_time(record)
        if mark.value is None:
            return mark
        if ranking.uncompared(record, [other for other in self.records if other.workload == record.workload]):
            mark = mark.noting(figures.NOT_COMPARED)
        # Among points with bars, one without would look the most precise.
        if mark.low is None and any(other.seconds and other.seconds.low for other in self.records):
            mark = mark.noting("no interval")
        if not (unit and record.items_per_second and mark.value):
            return mark
        # A rate is a constant over the time, so it has the time's interval turned over.
        items = record.items_per_second * mark.value
        return mark.at(record.items_per_second, *(end and items / end for end in (mark.high, mark.low)))


def _rate_tick(rate: float) -> str:
    return figures.tick(rate, figures.PREFIXES)
