"""A section's ratios to its baseline, or its times."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from mlbench.reporting import figures, layouts, names, overview
from mlbench.reporting.plots import fonts, marks, rows
from mlbench.reporting.plots.marks import Mark
from mlbench.reporting.plots.sheet import Sheet
from mlbench.reporting.sections import Row, Section
from mlbench.results import times
from mlbench.results.records import Record


def has_ratios(section: Section) -> bool:
    compared = (r for row, _, r in section.cases() if r.ranked and r.ratio and not row.uncompared(r))
    return bool(section.baseline) and any(compared)


@dataclass(frozen=True)
class Ratios:
    section: Section
    as_ratios: bool

    @property
    def records(self) -> list[Record]:
        return [record for _, _, record in self.section.cases()]

    @property
    def legend(self) -> Iterator[str]:
        if any(row.fastest for row in self.section.rows):
            yield f"{layouts.FASTEST} is clearly the fastest."
        if self.as_ratios and overview.overall(self.section)[0]:
            yield overview.OVERALL_LEGEND

    def draw(self, sheet: Sheet) -> None:
        section = self.section
        groups = [
            rows.Group(row.name, [self._entry(row, name) for name in row.records], names.shapes(row.first))
            for row in section.rows
        ]
        label = "time per batch, on a log scale"
        if self.as_ratios:
            baseline = fonts.shortened(section.baseline or "", rows.LONGEST_NAME)
            label = f"time relative to {baseline}, on a log scale: below 1× is faster"
            title, rivals = overview.overall(section)
            if rivals:
                groups.append(rows.Group(title, list(map(self._overall, rivals))))
        rows.draw(sheet, groups, label, self.as_ratios)

    def _entry(self, row: Row, name: str) -> rows.Entry:
        record = row.records[name]
        entry = rows.Entry(name, marks.unplaced(record), self.section.contenders.index(name))
        if not record.ranked:
            return entry
        time = " ".join(figures.time(times.shown(record), record.kind))
        entry = replace(entry, time=f"{time} {layouts.FASTEST}" if row.fastest is record else time)
        mark, text = entry.mark if self.as_ratios else marks.of_time(record), ""
        if row.uncompared(record):
            mark = mark.noting(figures.NOT_COMPARED)
        elif self.as_ratios and (ratio := record.ratio):
            estimate = ratio.value, ratio.low, ratio.high
            mark, text = mark.at(*estimate), " ".join(figures.ratio(*estimate))
        elif self.as_ratios and name == self.section.baseline:
            mark, text = mark.at(1.0), "baseline"
        elif self.as_ratios:
            mark = mark.noting("no ratio")
        return replace(entry, mark=mark, ratio=text)

    def _overall(self, standing: overview.Standing) -> rows.Entry:
        name, index = standing.contender, self.section.contenders.index(standing.contender)
        if standing.mean is None:
            why = figures.NOT_COMPARED if standing.uncompared else "no ratio"
            return rows.Entry(name, Mark(caveats=(why,)), index)
        # A mean is no better than its parts.
        own = [record for _, contender, record in self.section.cases() if contender == name and record.ranked]
        caveats = standing.caveats + sorted({note for record in own for note in marks.notes(record)})
        estimate = standing.mean, standing.low, standing.high
        return rows.Entry(name, Mark(*estimate, tuple(caveats)), index, " ".join(figures.ratio(*estimate)))
