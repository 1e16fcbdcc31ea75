"""Which of an archive's cases are drawn, and in which charts."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from mlbench.errors import ConfigError, unknown
from mlbench.reporting import findings, histories, names, overview
from mlbench.reporting.plots.history import History
from mlbench.reporting.plots.ratios import Ratios, has_ratios
from mlbench.reporting.plots.scaling import Scaling
from mlbench.reporting.plots.sheet import COLOURS
from mlbench.reporting.sections import Section, arrange
from mlbench.reporting.text import counted, listed, plain
from mlbench.results.records import Record
from mlbench.results.tidy import flat

# A picture with more rows than this is over three times as tall as it is wide.
MOST_ROWS = 160
# How many rows take as much room as a chart of lines, and as the axis and title of a chart of rows.
ROWS_PER_CURVE, ROWS_PER_AXIS = 20, 4

Chart = Ratios | Scaling | History


@dataclass(frozen=True)
class Choice:
    """The command's flags."""

    kind: str | None = None
    x: str | None = None
    y: str | None = None
    only: Sequence[str] = ()
    where: Sequence[str] = ()

    @property
    def narrowing(self) -> str:
        return " ".join([*(f"--only {glob}" for glob in self.only), *(f"--where {w}" for w in self.where)])


def selected(records: Sequence[Record], choice: Choice) -> list[Record]:
    """Whole workloads, since a ratio needs its baseline and a step its neighbours."""
    known = dict.fromkeys(name for record in records for name in (record.benchmark, record.experiment))
    picked = set() if choice.only else set(known)
    for glob in (glob for given in choice.only for glob in _split(given, known)):
        # A name may itself hold brackets or a star.
        if not (matches := [name for name in known if name == glob or fnmatchcase(name, glob)]):
            raise ConfigError(f"--only: nothing matches: {unknown('benchmark', glob, known)}")
        picked.update(matches)
    kept = [record for record in records if picked & {record.benchmark, record.experiment}]
    for condition in choice.where:
        key, equals, wanted = condition.partition("=")
        if not equals:
            raise ConfigError(f"--where {condition}: write a key and its values, as in batch_size=1,8")
        axes = _axes(kept)
        if key not in axes:
            raise ConfigError(
                f"--where takes an axis that tells workloads apart: {unknown('axis', key, axes)}"
            )
        values = _split(wanted, axes[key])
        if absent := [value for value in values if value not in axes[key]]:
            raise ConfigError(f"--where: {key} is never {absent[0]!r}. It is {listed(list(axes[key]))}.")
        kept = [record for record in kept if any(value in values for value in _axes([record]).get(key, ()))]
    return kept


def charts(records: Sequence[Record], choice: Choice) -> list[Chart]:
    if not any(record.ranked for record in records):
        raise ConfigError(f"There is no time to draw. {findings.tally(records)}. `mlbench show` says why.")
    kind = choice.kind or ("scaling" if choice.x or choice.y else None)
    if kind != "scaling" and (choice.x or choice.y):
        raise ConfigError(f"--x and --y are for a scaling curve, and not for --kind {kind}.")
    sections = arrange(records)
    found = [chart for section in sections for chart in _charts(section, kind, choice)]
    if not found and kind == "history":
        raise ConfigError("A history needs a sweep over a range, such as rev=v1.0..HEAD, and this has none.")
    if not found:
        axes = dict.fromkeys(axis for section in sections for axis in _curves(section))
        if choice.x and axes:
            raise ConfigError(f"--x: {unknown('numeric axis', choice.x, axes)}")
        raise ConfigError(
            "A scaling curve needs a sweep over numbers, such as batch_size=1,8, and this has none."
        )
    if _rows(found) > MOST_ROWS and kind is None and not any(section.lines for section in sections):
        return charts(records, Choice("ratios"))
    # One workload cannot be narrowed.
    if _rows(found) > MOST_ROWS and len({(record.experiment, record.workload) for record in records}) > 1:
        raise too_large(records)
    return found


def too_large(records: Sequence[Record]) -> ConfigError:
    advice = []
    for field in "experiment", "benchmark":
        if len(found := list(dict.fromkeys(plain(getattr(record, field)) for record in records))) > 1:
            advice.append(f"  --only GLOB picks among the {field}s {listed(found)}")
    for key, values in _axes(records).items():
        if len(values) > 1:
            advice.append(f"  --where {plain(key)}=VALUE,VALUE picks among {listed(list(values))}")
    problem = (
        f"{counted(len(records), 'case')} are too many for one picture. `mlbench report` shows them all."
    )
    return ConfigError("\n".join([f"{problem} To draw some:", *advice]))


def _split(given: str, known: Container[str]) -> list[str]:
    return [given] if given in known else given.split(",")


def _axes(records: Sequence[Record]) -> dict[str, dict[str, None]]:
    found: dict[str, dict[str, None]] = {}
    for record in records:
        for key, value in flat(record.axes).items():
            found.setdefault(key, {})[names.value(value)] = None
    return found


def _rows(found: Sequence[Chart]) -> int:
    return sum(len(c.records) + ROWS_PER_AXIS if isinstance(c, Ratios) else ROWS_PER_CURVE for c in found)


def _charts(section: Section, kind: str | None, choice: Choice) -> Iterator[Chart]:
    if kind in (None, "history") and section.lines:
        yield from (History(section, title, line) for title, line in histories.titled(section))
        if kind is None and section.has_rivals:
            yield Ratios(section.ends, has_ratios(section.ends))
    elif kind in ("ratios", "times"):
        yield Ratios(section, kind == "ratios" and has_ratios(section))
    elif kind != "history":
        curves = _scaling(section, choice)
        yield from curves if kind or _suit(curves, section) else [Ratios(section, has_ratios(section))]


def _curves(section: Section) -> dict[str, list[overview.Curve]]:
    found: dict[str, list[overview.Curve]] = {}
    for curve in overview.curves(section.ends, with_gaps=True):
        found.setdefault(curve.axis, []).append(curve)
    return found


def _scaling(section: Section, choice: Choice) -> list[Scaling]:
    """Along the chosen axis, or else the one that has the most cases on the fewest lines."""

    def merit(curves: list[overview.Curve]) -> tuple[int, int]:
        lengths = [len(points) for curve in curves for points in curve.series.values()]
        return sum(lengths), -len(lengths)

    axes = _curves(section)
    quantities = (curves for axis, curves in axes.items() if axis not in overview.LABELS)
    curves = axes.get(choice.x, []) if choice.x else max(quantities, key=merit, default=[])
    order = tuple(dict.fromkeys(name for curve in curves for name in curve.series))
    return [Scaling(section, curve, order, choice.y) for curve in curves]


def _suit(curves: list[Scaling], section: Section) -> bool:
    """Whether they show every case, on lines that can be told apart."""
    is_whole = sum(len(chart.records) for chart in curves) == len(list(section.cases()))
    return is_whole and all(len(chart.curve.series) <= len(COLOURS) for chart in curves)
