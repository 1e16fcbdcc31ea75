"""A section's table: contenders side by side where they fit, else a line for each. Nothing is ever cut."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rich.cells import cell_len

from mlbench.reporting import figures, grid, names, qualities
from mlbench.reporting.grid import BLANK, Column, Line, Span
from mlbench.reporting.sections import Row, Section
from mlbench.results import quality, times
from mlbench.results.records import Record

FASTEST = "*"
BETWEEN_CONTENDERS = 3
# The title of the column with each row's worst check. The space keeps it distinct from any contender.
WORST = "worst "
# The columns that give way where a table is too wide, the first first.
DETAILS = ("inputs", "load", "size", "top-1", "throughput", "metric")
LEFT_OUT = [DETAILS[:count] for count in range(len(DETAILS) + 1)]
Footnotes = Callable[[Record], str]


class Cell(NamedTuple):
    """Everything that the table may say about one case."""

    time: Span = BLANK
    spread: Span = BLANK
    footnotes: Span = BLANK
    ratio: Span = BLANK
    interval: Span = BLANK
    throughput: Span = BLANK
    check: Span = BLANK
    top1: Span = BLANK
    metric: Span = BLANK
    size: Span = BLANK
    load: Span = BLANK


def table(section: Section, room: int, footnotes: Footnotes) -> Iterator[Line]:
    cells = {name: [_cell(row, name, footnotes) for row in section.rows] for name in section.contenders}
    columns = {contender: _columns(section, own) for contender, own in cells.items()}
    shapes = [Span(names.shapes(row.first), "dim") for row in section.rows]
    workloads = [
        Column("workload", [Span(row.name) for row in section.rows]),
        Column("inputs", shapes, gap=BETWEEN_CONTENDERS),
    ]
    has_unit = any(record.items_unit for _, _, record in section.cases())
    for left_out in *LEFT_OUT, (*DETAILS, "check"):
        if has_unit and "throughput" in left_out:
            break
        shown = {contender: _without(own, *left_out) for contender, own in columns.items()}
        if "check" in left_out:
            # A quality stays beside its own time.
            if section.has_quality or not (worst := _worst_checks(section)):
                break
            shown[WORST] = [Column("check", worst)]
        lines = _side_by_side(section, _without(workloads, *left_out), shown)
        if grid.width(first := next(lines)) <= room:
            return chain([first], lines)
    return _listed(section, cells, room)


def _cell(row: Row, contender: str, footnotes: Footnotes) -> Cell:
    record = row.records.get(contender)
    if record is None:
        return Cell(time=Span(figures.DASH, "dim"))
    scores, artifact = qualities.texts(record), record.artifact
    return _outcome(row, record, footnotes)._replace(
        top1=Span(scores.get("top1", "")),
        metric=Span(scores.get("metric", "")),
        size=Span(figures.size(artifact.bytes)) if artifact else BLANK,
        load=Span(figures.duration(artifact.load_seconds, fewest=2)) if artifact else BLANK,
    )


def _outcome(row: Row, record: Record, footnotes: Footnotes) -> Cell:
    status = Span(record.status, "red" if record.failed else "dim")
    notes = Span(footnotes(record), "yellow")
    check = qualities.marked(record)
    if record.seconds is None and record.status != "ok":
        # A result can be right at first and fail later. Its small error would then contradict its status.
        judged = (record.check.error or 0) > (record.check.tolerance or 0) or record.quality
        return Cell(time=status, footnotes=notes, check=Span(check, "red") if judged else BLANK)
    time, spread = figures.time(times.shown(record), record.kind)
    if not record.ranked:
        verdict = status if record.status != "ok" else Span("unranked" if record.unranked else "", "yellow")
        checked = Span(check, "red" if record.status == "mismatch" else "dim")
        return Cell(Span(time, "dim"), Span(spread, "dim"), notes, verdict, check=checked)
    ratio, interval = "", ""
    if row.uncompared(record):
        ratio = figures.NOT_COMPARED
    elif record.ratio:
        ratio, interval = figures.ratio(record.ratio.value, record.ratio.low, record.ratio.high)
    elif len(row.records) > 1 and not record.is_baseline:
        ratio = figures.DASH
    return Cell(
        time=Span(f"{FASTEST} {time}", "bold green") if row.fastest is record else Span(time),
        spread=Span(spread, "dim"),
        footnotes=notes,
        ratio=Span(ratio, "yellow" if ratio == figures.NOT_COMPARED else ""),
        interval=Span(interval, "dim"),
        throughput=Span(figures.throughput(record, row.records.values())),
        check=_check(record),
    )


def _check(record: Record) -> Span:
    doubtful = record.check.against == "none" or quality.lossy(record)
    return Span(qualities.marked(record), "yellow" if doubtful else "dim")


def _columns(section: Section, cells: Sequence[Cell]) -> list[Column]:
    spans = dict(zip(Cell._fields, zip(*cells, strict=True), strict=True))

    def known(heading: str, field: str) -> list[Column]:
        some = any(span.text not in ("", figures.DASH) for span in spans[field])
        return [Column(heading, spans[field], right=True)] if some else []

    time = [
        Column("time", spans["time"], right=True),
        Column("", spans["spread"], gap=1),
        Column("", spans["footnotes"], gap=1),
    ]
    speed = [
        Column("ratio" if section.baseline else "", spans["ratio"], right=True),
        Column("", spans["interval"], gap=1),
        *known("throughput", "throughput"),
    ]
    check = [Column("check", spans["check"]), *known("top-1", "top1"), *known("metric", "metric")]
    # Whoever reads a lossy time, or its mark, reads next what it cost.
    middle = [*check, *speed] if section.has_quality else [*speed, *check]
    return [*time, *middle, *known("size", "size"), *known("load", "load")]


def _without(columns: list[Column], *headings: str) -> list[Column]:
    return [column for column in columns if column.heading not in headings]


def _worst_checks(section: Section) -> list[Span] | None:
    """Each row's largest error, if its contenders were all checked in the same way."""
    worst = []
    for row in section.rows:
        passed = [record for record in row.records.values() if record.status == "ok"]
        if len({(r.check.against, r.check.tolerance, quality.lossy(r)) for r in passed}) > 1:
            return None
        record = max(passed, key=lambda r: -1 if r.check.error is None else r.check.error, default=None)
        worst.append(_check(record) if record else Span(figures.DASH, "dim"))
    return worst


def _side_by_side(
    section: Section, workloads: list[Column], columns: dict[str, list[Column]]
) -> Iterator[Line]:
    """Every line is equally wide. Rows are made on request, so a table that does not fit costs little."""
    titles: list[list[str]] = [[]]
    blocks = [grid.align(workloads), *map(grid.align, columns.values())]
    headings = [next(block) for block in blocks]
    for contender, heading in zip(columns, headings[1:], strict=True):
        words = [*contender.split(" "), *(["(baseline)"] if contender == section.baseline else [])]
        titles.append(grid.fill(words, max(grid.width(heading), len("numpy (baseline)"))))
    widths = [
        max([grid.width(heading), *map(cell_len, title)])
        for heading, title in zip(headings, titles, strict=True)
    ]
    gap = Span(" " * BETWEEN_CONTENDERS)

    def across(parts: Iterable[Line]) -> Line:
        line = []
        for part, size in zip(parts, widths, strict=True):
            line += [gap, *part, Span(" " * (size - grid.width(part)))]
        return line[1:]

    height = max(map(len, titles))
    for texts in zip(*([""] * (height - len(title)) + title for title in titles), strict=True):
        yield across([Span(text, "bold")] for text in texts)
    yield across(headings)
    yield grid.rule(grid.width(across(headings)))
    yield from map(across, zip(*blocks, strict=True))


def _listed(section: Section, cells: dict[str, list[Cell]], room: int) -> Iterator[Line]:
    """A line per contender under each workload's name, for when they do not fit side by side."""
    cases = [(name, cells[name][index]) for index, row in enumerate(section.rows) for name in row.records]
    baseline = {"ratio": Span("baseline", "dim")}
    if section.has_quality and any(cell.interval.text for _, cell in cases):
        # The word widens no column here, which keeps a case with a quality on one line of 80.
        baseline = {"ratio": Span("1×", "dim"), "interval": Span("baseline", "dim")}
    own = [
        cell._replace(**baseline) if name == section.baseline and not cell.ratio.text else cell
        for name, cell in cases
    ]
    contenders = Column("", [Span(f"  {name}") for name, _ in cases])
    columns = _columns(section, own)
    choices = [_without(columns, *left_out) for left_out in LEFT_OUT]
    fitting = [c for c in choices if grid.width(next(grid.align([contenders, *c]))) <= room]
    # Where not even that fits, each contender's name takes a line of its own, and its quality goes with it.
    indent = Column("", [Span("  ")] * len(own))
    brief = _without(choices[-1], "check") if section.has_quality else choices[-1]
    lines = grid.align([contenders, *fitting[0]] if fitting else [indent, *brief])
    yield (heading := next(lines))
    yield grid.rule(min(room, grid.width(heading)))
    for index, row in enumerate(section.rows):
        yield from grid.paragraph(row.name, room, "bold")
        for name in row.records:
            if not fitting:
                yield [Span(f"  {name}  "), cells[name][index].check if section.has_quality else BLANK]
            yield next(lines)
