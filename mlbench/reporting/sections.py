"""Records arranged for reading: a section per set of rivals, a row per workload, a column per contender."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from mlbench.reporting import names
from mlbench.reporting.text import plain
from mlbench.results import history, ranking
from mlbench.results.records import Record
from mlbench.results.tidy import flat

# The settings that a reader needs to make sense of any time, where all of a section's cases share them.
CONTEXT = ("mode", "dtype", "autocast", "quantize", "device", "threads")

# One workload's records, by the full name of their contender.
Comparison = dict[str, Record]


@dataclass(frozen=True)
class Row:
    benchmark: str
    # The benchmark, and the axes that tell this workload from the section's others.
    name: str
    # By the contender's short name. An excluded contender has no entry.
    records: dict[str, Record]
    # The points of a range that are not shown here. The fastest must beat those too.
    left_out: tuple[Record, ...] = ()

    @property
    def first(self) -> Record:
        return next(iter(self.records.values()))

    @cached_property
    def fastest(self) -> Record | None:
        # `tune` times its search too briefly to name a fastest. Its confirmation does that.
        if any("search" in record.notes for record in self.records.values()):
            return None
        return ranking.fastest([*self.records.values(), *self.left_out])

    def uncompared(self, record: Record) -> bool:
        return ranking.uncompared(record, self.records.values())

    def only(self, contenders: set[str]) -> "Row":
        kept = {name: record for name, record in self.records.items() if name in contenders}
        return replace(self, records=kept, left_out=tuple(names.without(self.records, kept).values()))


@dataclass(frozen=True)
class Section:
    experiment: str
    # The settings that all its cases share.
    context: tuple[str, ...]
    contenders: tuple[str, ...]
    baseline: str | None
    rows: tuple[Row, ...]

    def cases(self) -> Iterator[tuple[Row, str, Record]]:
        return ((row, contender, record) for row in self.rows for contender, record in row.records.items())

    @cached_property
    def has_quality(self) -> bool:
        return any(record.quality for _, _, record in self.cases())

    @cached_property
    def lines(self) -> list[history.Line]:
        return history.lines([record for _, _, record in self.cases()])

    @cached_property
    def ends(self) -> "Section":
        """Itself, with only the baseline and the oldest and newest points that ran in place of a range."""
        if not self.lines:
            return self
        ids = {record.id for _, name, record in self.cases() if name == self.baseline or not record.position}
        for line in self.lines:
            timed = [point.record.id for point in line.points if history.ran(point.record)]
            ids.update(timed[:1], timed[-1:] or [line.points[-1].record.id])
        kept = {name for _, name, record in self.cases() if record.id in ids}
        rows = tuple(row.only(kept) for row in self.rows)
        return replace(self, contenders=tuple(n for n in self.contenders if n in kept), rows=rows)

    @property
    def has_rivals(self) -> bool:
        """Whether it needs a table of contenders: it is no history, or there is more to it than one line."""
        whole = sum(len(line.records) == len(row.records) for row in self.rows for line in self.along(row))
        return whole < len(self.rows)

    def along(self, row: Row) -> list[history.Line]:
        return [line for line in self.lines if line.records[0].workload == row.first.workload]


def arrange(records: Iterable[Record]) -> list[Section]:
    experiments: dict[str, dict[str, Comparison]] = {}
    for record in records:
        comparison = experiments.setdefault(record.experiment, {}).setdefault(record.workload, {})
        key = repr(sorted(names.contender(record).items()))
        comparison[record.id if key in comparison else key] = record
    return [
        _section(experiment, group)
        for experiment, comparisons in experiments.items()
        for group in _with_same_rivals(list(comparisons.values()))
    ]


def named_cases(sections: list[Section]) -> list[tuple[str, Record]]:
    """Every record, with a name that is as short as the whole archive allows."""
    several = len({section.experiment for section in sections}) > 1
    return [
        (f"{section.experiment + ': ' if several else ''}{row.name} on {contender}", record)
        for section in sections
        for row, contender, record in section.cases()
    ]


def _baseline(comparison: Comparison) -> str | None:
    ids = {record.ratio.baseline for record in comparison.values() if record.ratio}
    return next((key for key, record in comparison.items() if record.is_baseline or record.id in ids), None)


def _with_same_rivals(comparisons: list[Comparison]) -> list[list[Comparison]]:
    """Group by contenders. A workload that lacks some of them joins the table that has them all."""
    lineups = [(frozenset(comparison), _baseline(comparison)) for comparison in comparisons]
    largest_first = sorted(dict.fromkeys(lineups), key=lambda lineup: (-len(lineup[0]), lineup[1] is None))
    homes = {
        (rivals, baseline): next(h for h in largest_first if rivals <= h[0] and baseline in (h[1], None))
        for rivals, baseline in largest_first
    }
    groups: dict[object, list[Comparison]] = {}
    for comparison, lineup in zip(comparisons, lineups, strict=True):
        groups.setdefault(homes[lineup], []).append(comparison)
    return list(groups.values())


def _section(experiment: str, comparisons: list[Comparison]) -> Section:
    contenders = {key: names.contender(record) for key, record in max(comparisons, key=len).items()}
    shared = names.common(list(contenders.values()))
    if len(contenders) == 1:
        del shared["backend"]
    short = _distinct([" ".join(names.words(names.without(each, shared))) for each in contenders.values()])
    short_names = dict(zip(contenders, short, strict=True))

    firsts = [next(iter(comparison.values())) for comparison in comparisons]
    axes = [flat(record.axes) for record in firsts]
    shared_axes = names.common(axes)
    labels = [
        (plain(record.benchmark), *names.words(names.without(own, shared_axes)))
        for record, own in zip(firsts, axes, strict=True)
    ]
    repeats = Counter(labels)
    rows = tuple(
        Row(
            label[0],
            " ".join(label if repeats[label] == 1 else (*label, f"#{plain(first.workload[:6])}")),
            {name: comparison[key] for key, name in short_names.items() if key in comparison},
        )
        for comparison, first, label in zip(comparisons, firsts, labels, strict=True)
    )

    records = [record for comparison in comparisons for record in comparison.values()]
    read_back = names.common([record.settings for record in [r for r in records if r.seconds] or records])
    context = {key: read_back[key] for key in CONTEXT if read_back.get(key) is not None}
    baseline = next(filter(None, map(_baseline, comparisons)), None)
    return Section(
        experiment=plain(experiment),
        context=tuple(names.words({**shared, **shared_axes, **context})),
        contenders=tuple(short),
        baseline=short_names[baseline] if baseline and len(short) > 1 else None,
        rows=rows,
    )


def _distinct(labels: list[str]) -> list[str]:
    labels = [label or "default" for label in labels]
    repeats = Counter(labels)
    return [label if repeats[label] == 1 else f"{label} #{i}" for i, label in enumerate(labels, 1)]
