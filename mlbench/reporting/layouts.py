"""A section's table, in the roomiest layout that fits. Nothing is ever cut to make one fit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from mlbench.reporting import figures, grid, names
from mlbench.reporting.grid import BLANK, Column, Line, Span
from mlbench.reporting.sections import Row, Section
from mlbench.results.records import Record

FASTEST = "*"
BETWEEN_CONTENDERS = 3
# A name that has to be wrapped over more lines than this reads worse than another layout.
MOST_NAME_LINES = 3

Footnotes = Callable[[Record], str]


class Cell(NamedTuple):
    """Everything that the table may say about one case."""

    mark: Span = BLANK
    time: Span = BLANK
    spread: Span = BLANK
    footnotes: Span = BLANK
    ratio: Span = BLANK
    interval: Span = BLANK
    throughput: Span = BLANK
    check: Span = BLANK


class Block(NamedTuple):
    """Columns that belong together: their heading's lines, and each row's lines."""

    heading: list[Line]
    # It may be lazy, so that a layout that does not fit costs little.
    rows: Iterable[list[Line]]
    width: int

    @classmethod
    def measured(cls, heading: list[Line], rows: list[list[Line]]) -> "Block":
        return cls(heading, rows, max(grid.width(line) for lines in (heading, *rows) for line in lines))


def table(section: Section, room: int, footnotes: Footnotes) -> Iterator[Line]:
    cells = {
        contender: [_cell(row, contender, footnotes) for row in section.rows]
        for contender in section.contenders
    }
    for blocks, most_lines in _candidates(section, cells):
        taken = sum(block.width + BETWEEN_CONTENDERS for block in blocks)
        workloads = _workloads(section, room - taken, most_lines)
        if workloads:
            return _join([workloads, *blocks])
    return _listed(section, cells, room)


def _cell(row: Row, contender: str, footnotes: Footnotes) -> Cell:
    record = row.records.get(contender)
    if record is None:
        return Cell(time=Span(figures.DASH, "dim"))
    status = Span(record.status, "red" if record.failed else "dim")
    notes = Span(footnotes(record), "yellow")
    check = figures.check(record.check.against, record.check.error)
    if record.seconds is None and record.status != "ok":
        return Cell(time=status, footnotes=notes, check=Span(check, "red") if record.check.error else BLANK)
    time, spread = figures.time(record.seconds, record.kind)
    if not record.ranked:
        verdict = status if record.status != "ok" else Span("unranked" if record.unranked else "", "yellow")
        checked = Span(check, "red" if record.status == "mismatch" else "dim")
        return Cell(BLANK, Span(time, "dim"), Span(spread, "dim"), notes, verdict, check=checked)
    ratio, interval = "", ""
    if record.ratio:
        ratio, interval = figures.ratio(record.ratio.value, record.ratio.low, record.ratio.high)
    elif len(row.records) > 1 and not record.is_baseline:
        ratio = figures.DASH
    best = "bold green" if row.fastest is record else ""
    return Cell(
        mark=Span(FASTEST, best) if best else BLANK,
        time=Span(time, best),
        spread=Span(spread, "dim"),
        footnotes=notes,
        ratio=Span(ratio),
        interval=Span(interval, "dim"),
        throughput=Span(figures.throughput(record)),
        check=Span(check, "yellow" if record.check.against == "none" else "dim"),
    )


def _candidates(section: Section, cells: dict[str, list[Cell]]) -> Iterator[tuple[list[Block], int]]:
    """Layouts from the best down, each with how many lines a workload's name may take in it."""
    columns = {name: _columns(section, own) for name, own in cells.items()}

    def beside(*left_out: str) -> list[Block]:
        return [_beside(section, name, _without(own, *left_out)) for name, own in columns.items()]

    def stacked(check: bool) -> list[Block]:
        return [_stacked(section, name, own, check) for name, own in cells.items()]

    checks = _shared_checks(section)
    if any(row.first.inputs for row in section.rows):
        inputs = [[[Span(names.shapes(row.first), "dim")]] for row in section.rows]
        yield [Block.measured([[Span("inputs", "dim")]], inputs), *beside()], 1
    yield beside(), 1
    if checks:
        yield [*beside("check"), checks], 1
    yield beside("throughput"), 1
    yield [*beside("throughput", "check"), checks] if checks else beside("throughput"), 2
    if checks:
        yield [*stacked(check=False), checks], MOST_NAME_LINES
    yield stacked(check=True), MOST_NAME_LINES


def _columns(section: Section, cells: Sequence[Cell]) -> list[Column]:
    parts = dict(zip(Cell._fields, zip(*cells, strict=True), strict=True))
    throughput = any(span.text not in ("", figures.DASH) for span in parts["throughput"])
    # The mark keeps next to its time, whatever the length of the others.
    times = [Span(f"{c.mark.text} {c.time.text}".lstrip(), c.time.style) for c in cells]
    return [
        Column("time", times, right=True),
        Column("", parts["spread"], gap=1),
        Column("", parts["footnotes"], gap=1),
        Column("ratio" if section.baseline else "", parts["ratio"], right=True),
        Column("", parts["interval"], gap=1),
        *([Column("throughput", parts["throughput"], right=True)] if throughput else []),
        Column("check", parts["check"]),
    ]


def _without(columns: list[Column], *headings: str) -> list[Column]:
    return [column for column in columns if column.heading not in headings]


def _title(section: Section, contender: str, room: int) -> list[Line]:
    words = [*contender.split(" "), *(["(baseline)"] if contender == section.baseline else [])]
    return [[Span(line, "bold")] for line in grid.fill(words, room)]


def _beside(section: Section, contender: str, columns: list[Column]) -> Block:
    lines = grid.align(columns)
    heading = next(lines)
    title = _title(section, contender, max(grid.width(heading), len("numpy (baseline)")))
    return Block([*title, heading], ([line] for line in lines), max(map(grid.width, [*title, heading])))


def _stacked(section: Section, contender: str, cells: list[Cell], check: bool) -> Block:
    def parts(cell: Cell) -> list[Line]:
        lines = [[cell.time, cell.spread, cell.footnotes], [cell.ratio, cell.interval]]
        return [*lines, [cell.check]] if check else lines

    def lines(cell: Cell) -> list[Line]:
        marks = [Span(cell.mark.text or " ", cell.mark.style), Span(" "), Span(" ")]
        spaced = [[Span(f" {text}", style) for text, style in line if text] for line in parts(cell)]
        return [[mark, *line] for mark, line in zip(marks, spaced, strict=False)]

    room = max(len(" ".join(text for text, _ in line if text)) for cell in cells for line in parts(cell))
    title = [[Span("  "), *line] for line in _title(section, contender, room)]
    return Block(title, map(lines, cells), max(room + 2, *map(grid.width, title)))


def _shared_checks(section: Section) -> Block | None:
    """One column of each row's largest error, if its contenders were all checked in the same way."""
    if len(section.contenders) == 1:
        return None
    rows = []
    for row in section.rows:
        checks = [record.check for record in row.records.values() if record.status == "ok"]
        if len({(check.against, check.tolerance) for check in checks}) > 1:
            return None
        worst = max((check.error for check in checks if check.error is not None), default=None)
        text = figures.check(checks[0].against, worst) if checks else figures.DASH
        rows.append([[Span(text, "yellow" if checks and checks[0].against == "none" else "dim")]])
    return Block.measured([[Span("worst", "dim")], [Span("check", "dim")]], rows)


def _workloads(section: Section, room: int, most_lines: int) -> Block | None:
    rows = []
    for row in section.rows:
        first, *rest = lines = grid.fill((row.benchmark, *row.axes), room)
        if rest:
            first, *rest = lines = [row.benchmark, *(f" {line}" for line in grid.fill(row.axes, room - 1))]
        if len(lines) > most_lines or max(map(cell_len, lines)) > room:
            return None
        name = [Span(row.benchmark), Span(first[len(row.benchmark) :], "cyan")]
        rows.append([name, *([Span(line, "cyan")] for line in rest)])
    block = Block.measured([[Span("workload", "dim")]], rows)
    return block if block.width <= room else None


def _join(blocks: list[Block]) -> Iterator[Line]:
    widths = [block.width for block in blocks]
    gap = Span(" " * BETWEEN_CONTENDERS)

    def across(cells: Sequence[list[Line]]) -> list[Line]:
        joined = []
        for parts in zip_longest(*cells, fillvalue=[BLANK]):
            padded = [grid.pad(part, size) for part, size in zip(parts, widths, strict=True)]
            joined.append([span for part in padded for span in (gap, *part)][1:])
        return [line for line in joined if any(span.text.strip() for span in line)]

    height = max(len(block.heading) for block in blocks)
    yield from across([[[BLANK]] * (height - len(block.heading)) + block.heading for block in blocks])
    yield grid.rule(sum(widths) + BETWEEN_CONTENDERS * (len(blocks) - 1))
    for cells in zip(*(block.rows for block in blocks), strict=True):
        yield from across(cells)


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
    lines = grid.align(
        [contenders, *fitting[0]] if fitting else [Column("", [Span("  ")] * len(own)), *brief]
    )
    yield (heading := next(lines))
    yield grid.rule(min(room, grid.width(heading)))
    for row in section.rows:
        yield from grid.paragraph(row.name, room, "bold")
        for name in row.records:
            if not fitting:
                yield [Span(f"  {name}")]
            yield next(lines)
