"""A section's table: contenders side by side where they fit, else a line for each. Nothing is ever cut."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rich.cells import cell_len

from mlbench.reporting import figures, grid, names
from mlbench.reporting.grid import BLANK, Column, Line, Span
from mlbench.reporting.sections import Row, Section
from mlbench.results import times
from mlbench.results.records import Check, Record

FASTEST = "*"
BETWEEN_CONTENDERS = 3
# The title of the column with each row's worst check. The space keeps it distinct from any contender.
WORST = "worst "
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


def table(section: Section, room: int, footnotes: Footnotes) -> Iterator[Line]:
    cells = {name: [_cell(row, name, footnotes) for row in section.rows] for name in section.contenders}
    columns = {contender: _columns(section, own) for contender, own in cells.items()}
    shapes = [Span(names.shapes(row.first), "dim") for row in section.rows]
    workloads = [
        Column("workload", [Span(row.name) for row in section.rows]),
        Column("inputs", shapes, gap=BETWEEN_CONTENDERS),
    ]
    for left_out in (), ("inputs",), ("inputs", "throughput"), ("inputs", "throughput", "check"):
        shown = {contender: _without(own, *left_out) for contender, own in columns.items()}
        if "check" in left_out:
            if not (worst := _worst_checks(section)):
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
    status = Span(record.status, "red" if record.failed else "dim")
    notes = Span(footnotes(record), "yellow")
    check = figures.check(record.check)
    if record.seconds is None and record.status != "ok":
        return Cell(time=status, footnotes=notes, check=Span(check, "red") if record.check.error else BLANK)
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
        throughput=Span(figures.throughput(record)),
        check=_check(record.check),
    )


def _check(check: Check) -> Span:
    return Span(figures.check(check), "yellow" if check.against == "none" else "dim")


def _columns(section: Section, cells: Sequence[Cell]) -> list[Column]:
    seconds, spreads, footnotes, ratios, intervals, throughputs, checks = zip(*cells, strict=True)
    known = any(span.text not in ("", figures.DASH) for span in throughputs)
    return [
        Column("time", seconds, right=True),
        Column("", spreads, gap=1),
        Column("", footnotes, gap=1),
        Column("ratio" if section.baseline else "", ratios, right=True),
        Column("", intervals, gap=1),
        *([Column("throughput", throughputs, right=True)] if known else []),
        Column("check", checks),
    ]


def _without(columns: list[Column], *headings: str) -> list[Column]:
    return [column for column in columns if column.heading not in headings]


def _worst_checks(section: Section) -> list[Span] | None:
    """Each row's largest error, if its contenders were all checked in the same way."""
    worst = []
    for row in section.rows:
        checks = [record.check for record in row.records.values() if record.status == "ok"]
        if len({(check.against, check.tolerance) for check in checks}) > 1:
            return None
        check = max(checks, key=lambda each: -1 if each.error is None else each.error, default=None)
        worst.append(_check(check) if check else Span(figures.DASH, "dim"))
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
    own = [
        cell._replace(ratio=Span("baseline", "dim"))
        if name == section.baseline and not cell.ratio.text
        else cell
        for name, cell in cases
    ]
    contenders = Column("", [Span(f"  {name}") for name, _ in cases])
    columns = _columns(section, own)
    brief = _without(columns, "throughput")
    fitting = [c for c in (columns, brief) if grid.width(next(grid.align([contenders, *c]))) <= room]
    # Where not even that fits, each contender's name takes a line of its own.
    indent = Column("", [Span("  ")] * len(own))
    lines = grid.align([contenders, *fitting[0]] if fitting else [indent, *brief])
    yield (heading := next(lines))
    yield grid.rule(min(room, grid.width(heading)))
    for row in section.rows:
        yield from grid.paragraph(row.name, room, "bold")
        for name in row.records:
            if not fitting:
                yield [Span(f"  {name}")]
            yield next(lines)
