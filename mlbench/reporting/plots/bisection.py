"""A bisection's pairs, with the ratios and intervals that `mlbench bisect` gives them."""

from dataclasses import dataclass

from mlbench.reporting import bisection, figures
from mlbench.reporting.plots import fonts, marks, rows
from mlbench.reporting.plots.marks import Mark
from mlbench.reporting.plots.sheet import INK, NORMAL, Sheet
from mlbench.reporting.sections import arrange
from mlbench.results import ranking
from mlbench.results.bisection import Line, Pair, Search
from mlbench.results.records import Record

LONGEST_LIMIT = 300


@dataclass(frozen=True)
class Pairs:
    line: Line
    search: Search

    @property
    def groups(self) -> dict[str, list[Pair]]:
        parts = sorted([*self.search.steps, *self.search.rest], key=lambda pair: pair.before)
        return {"the ends": [self.search.whole] if self.search.whole else [], "the parts": parts}

    @property
    def records(self) -> list[Record]:
        return [side for pairs in self.groups.values() for pair in pairs for side in (pair.old, pair.new)]

    def draw(self, sheet: Sheet) -> None:
        sheet.paragraph(bisection.heading(self.line, self.search), NORMAL + 1, INK)
        for section in arrange(self.records[:2]):
            sheet.paragraph(fonts.shortened(" · ".join(section.context), LONGEST_LIMIT), NORMAL)
        sheet.y += rows.PADDING
        if groups := [
            rows.Group(name, list(map(self._entry, pairs))) for name, pairs in self.groups.items() if pairs
        ]:
            rows.draw(sheet, groups, "later time divided by earlier time, on a log scale", True)
        for limit in bisection.limits(self.line, self.search):
            sheet.paragraph(fonts.shortened(limit, LONGEST_LIMIT))

    def _entry(self, pair: Pair) -> rows.Entry:
        name = bisection.between(self.line, pair)
        if pair.ratio is None:
            return rows.Entry(name, Mark(caveats=(bisection.change(pair),), failed=True))
        caveats = dict.fromkeys(c for side in (pair.old, pair.new) for c in marks.unplaced(side).caveats)
        mark = Mark(caveats=tuple(caveats)).at(pair.ratio, *((pair.low, pair.high) if pair.low else ()))
        if not ranking.compared(pair.old, pair.new):
            mark = mark.noting(figures.NOT_COMPARED)
        verdict, _, ratio = bisection.change(pair).replace(" the time", "").partition(", ")
        if pair.is_unsure:
            mark, verdict = mark.noting(verdict), ""
        return rows.Entry(name, mark, int(bool(pair.verdict)), ratio, verdict)
