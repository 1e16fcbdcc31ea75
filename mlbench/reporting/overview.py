"""A section's summary: each contender's mean ratio, and its curves along numeric axes."""

import math
import statistics
from dataclasses import dataclass

from mlbench.reporting import names
from mlbench.reporting.sections import Section
from mlbench.reporting.text import plain
from mlbench.results import quality
from mlbench.results.records import Record


@dataclass(frozen=True)
class Standing:
    contender: str
    ok: int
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
            contender: record.ratio.value if record.ratio else 1.0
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
        spread = (statistics.geometric_mean(own), min(own), max(own)) if own else ()
        standings.append(Standing(contender, len(ok), len(rows), fastest, uncompared, *loss, *spread))
    return Summary(len(shared), sorted(standings, key=lambda standing: standing.mean or math.inf))


def curves(section: Section) -> list[Curve]:
    found: dict[tuple[str, str], Curve] = {}
    for record, axes, settings in names.differences([record for _, _, record in section.cases()]):
        for axis, position in (axes | settings).items():
            if not record.ranked or not isinstance(position, int | float) or isinstance(position, bool):
                continue
            title = names.workload(record, names.without(axes, [axis]))
            series = " ".join(names.words(names.without(settings, [axis])))
            curve = found.setdefault((axis, title), Curve(title, plain(axis), {}))
            curve.series.setdefault(series, []).append((position, record))
    for curve in found.values():
        for points in curve.series.values():
            points.sort(key=lambda point: point[0])
    return [curve for curve in found.values() if any(len(points) > 1 for points in curve.series.values())]
