"""A section's summary: each contender's mean ratio, and its curves along numeric axes."""

import math
import statistics
from dataclasses import dataclass

from mlbench.reporting import names, qualities
from mlbench.reporting.sections import Section
from mlbench.reporting.text import plain
from mlbench.results import quality
from mlbench.results.records import Ratio, Record

OVERALL_LEGEND = (
    "The overall ratio is the geometric mean over the workloads in which every contender with a ratio has "
    "one. Its interval, if any, holds even if the noise pushed all of those ratios the same way."
)
# Axes whose values may be numbers, and are no quantities.
LABELS = ("seed", "tag", "variant", "python", "rev", "install")


@dataclass(frozen=True)
class Standing:
    contender: str
    ok: int
    # How many of those were compared with nothing.
    unchecked: int
    cases: int
    fastest: int
    # In how many workloads it was not shown to compute what the baseline does.
    uncompared: int
    lossy: bool
    # The lowest, that of a mismatch included.
    cosine: float | None
    # The geometric mean of its ratios to the baseline over the shared workloads, and their extremes.
    mean: float | None = None
    best: float | None = None
    worst: float | None = None
    # The geometric means of the ends of those ratios' intervals. A sweep's workloads share the machine's
    # state, so their errors may not cancel. This interval holds even if they all err in one direction.
    low: float | None = None
    high: float | None = None

    @property
    def caveats(self) -> list[str]:
        """What its mean does not show."""
        failures = [f"ok in {self.ok:,} of {self.cases:,}"] if self.ok < self.cases else []
        return [qualities.LOSSY, *failures] if self.lossy else failures


@dataclass(frozen=True)
class Summary:
    # How many workloads have a ratio that counts from every contender with any.
    shared: int
    standings: list[Standing]


@dataclass(frozen=True)
class Curve:
    """Cases that differ only in one numeric axis, a series for each contender."""

    title: str
    axis: str
    series: dict[str, list[tuple[float, Record]]]


def summarise(section: Section) -> Summary:
    """Means over different workloads could not be compared, so all use the same ones."""
    ratios = [
        {
            contender: record.ratio or Ratio(baseline=record.id, value=1.0)
            for contender, record in row.records.items()
            if record.ranked
            and (record.ratio or contender == section.baseline)
            and not row.uncompared(record)
        }
        for row in section.rows
    ]
    counted = {contender for row in ratios for contender in row}
    shared = [row for row in ratios if row and row.keys() == counted]
    standings = []
    for contender in section.contenders:
        rows = [row for row in section.rows if contender in row.records]
        records = [row.records[contender] for row in rows]
        ok = [record for record in records if record.status == "ok"]
        cosines = [r.quality.cosine for r in records if r.quality and r.quality.cosine is not None]
        loss = any(map(quality.lossy, ok)), min(filter(math.isfinite, cosines), default=None)
        fastest = sum(row.fastest is row.records[contender] for row in rows)
        uncompared = sum(row.uncompared(row.records[contender]) for row in rows)
        own = [row[contender] for row in shared if contender in row]
        spread = _overall(own) if own else ()
        counts = len(ok), sum(record.check.against == "none" for record in ok), len(rows)
        standings.append(Standing(contender, *counts, fastest, uncompared, *loss, *spread))
    return Summary(len(shared), sorted(standings, key=lambda standing: standing.mean or math.inf))


def _overall(ratios: list[Ratio]) -> tuple[float, ...]:
    values = [ratio.value for ratio in ratios]
    ends = [(ratio.low, ratio.high) for ratio in ratios if ratio.low and ratio.high]
    interval = map(statistics.geometric_mean, zip(*ends, strict=True)) if len(ends) == len(ratios) else ()
    return statistics.geometric_mean(values), min(values), max(values), *interval


def overall(section: Section) -> tuple[str, list[Standing]]:
    """A name for the row of mean ratios, and the baseline's rivals. One workload needs no such row."""
    summary = summarise(section)
    by_name = {standing.contender: standing for standing in summary.standings}
    rivals = [by_name[name] for name in section.contenders if name != section.baseline]
    if not section.baseline or len(section.rows) < 2 or not any(rival.mean for rival in rivals):
        return "", []
    some = f"{summary.shared:,} of " if summary.shared < len(section.rows) else ""
    return f"overall ({some}{len(section.rows):,} workloads)", rivals


def curves(section: Section, with_gaps: bool = False) -> list[Curve]:
    """`with_gaps` keeps the cases that have no ranked time."""
    found: dict[tuple[str, str], Curve] = {}
    for record, axes, settings in names.differences([record for _, _, record in section.cases()]):
        for axis, position in (axes | settings).items():
            is_number = isinstance(position, int | float) and not isinstance(position, bool)
            if not is_number or not (record.ranked or with_gaps):
                continue
            title = names.workload(record, names.without(axes, [axis]))
            series = " ".join(names.words(names.without(settings, [axis])))
            curve = found.setdefault((axis, title), Curve(title, plain(axis), {}))
            curve.series.setdefault(series, []).append((position, record))
    for curve in found.values():
        for points in curve.series.values():
            points.sort(key=lambda point: point[0])
    return [curve for curve in found.values() if any(len(points) > 1 for points in curve.series.values())]
