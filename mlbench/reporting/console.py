"""An archive in a terminal: the tables, then latency, metrics, details, notes and failures."""

from collections.abc import Iterator, Sequence
from itertools import chain
from string import ascii_lowercase

from rich.console import Console

from mlbench.reporting import figures, findings, grid, histories, layouts, names, qualities, timeline
from mlbench.reporting.findings import Finding, NamedCases
from mlbench.reporting.grid import Column, Line, Span
from mlbench.reporting.sections import Section, arrange, named_cases
from mlbench.reporting.text import counted, plain
from mlbench.results import quality, times
from mlbench.results.archive import Archive
from mlbench.results.records import Record
from mlbench.results.writing import EXPORTS

# Prose is hard to follow across a wider screen than this.
WIDEST_PROSE = 120
# The console gives these in brief. The report and the records have them whole.
MOST_OPERATORS = 5
LONGEST_DETAIL = 200
LETTERS, OTHER_NOTES = ascii_lowercase[:-1], ascii_lowercase[-1]
LLM_METRICS = {
    "ttft_seconds": "time to the first token",
    "tpot_seconds": "time per further token",
    "bytes_per_step": "memory read for each token",
    "bandwidth": "what this machine's memory can deliver",
    "bandwidth_share": "how much of that was used",
}
# Details for the report and the exports only: why peak memory is unknown, and the runtime's own
# name for the device.
UNSHOWN_DETAILS = ("peak_memory", "providers", "loader", "returns", "passed", "step")
INDENT = Span("  ")
INTERVALS = "± and ( ) are 95% intervals"
RATIO = "ratio = time / baseline time, measured in pairs"
CHECK_WORDS = {
    "ref": "relative error against the reference",
    "source": "relative error against the original model",
    "peers": "relative difference from the other contenders",
    "stats": "random outputs, checked by their statistics",
    "unchecked": "its outputs were not compared with anything",
    qualities.LOSSY: "held only to a quality budget",
    "cos": "cosine similarity to the exact outputs",
    "KL": "mean divergence from the original's next-token probabilities",
}


def show(archive: Archive, console: Console) -> None:
    room = grid.room(console)
    prose = min(room, WIDEST_PROSE)
    sections = arrange(archive.records)
    cases = named_cases(sections)
    notes = findings.notes(cases)
    marks: dict[tuple[str, str], str] = {}
    for index, note in enumerate(notes):
        letter = LETTERS[index] if index < len(LETTERS) else OTHER_NOTES
        for _, record in note.cases:
            key = record.experiment, record.id
            marks[key] = marks.get(key, "").removesuffix(letter) + letter

    def footnotes(record: Record) -> str:
        letters = marks.get((record.experiment, record.id))
        return f"[{letters}]" if letters else ""

    for section in sections:
        title = Span(f"{section.experiment}  ", "bold cyan")
        heading = grid.paragraph(" · ".join(section.context), prose, lead=title) or [[title]]
        grid.write(chain(heading, _tables(section, room, footnotes)), console)
    for part in (
        _latency(cases, room),
        _metrics(cases, room),
        _details(cases, prose),
        _profiles(cases, prose),
        _roofline(cases, room),
        _notes(notes, prose),
        _failures(findings.failures(cases), prose),
    ):
        if lines := list(part):
            grid.write([*lines, []], console)
    grid.write(_closing(archive, sections, prose), console)


def _tables(section: Section, room: int, footnotes: layouts.Footnotes) -> Iterator[Line]:
    for title, line in histories.titled(section):
        yield from chain(grid.paragraph(title, room, "bold"), timeline.table(line, room, footnotes), [[]])
    if section.has_rivals:
        if section.lines:
            yield from grid.paragraph(histories.ENDS, room, "bold")
        yield from chain(layouts.table(section.ends, room, footnotes), [[]])


def _per_case(title: str, cases: list[str], columns: list[Column], room: int) -> Iterator[Line]:
    """A small table of cases. Where their names leave no room, each goes above its figures."""
    yield from grid.paragraph(title, room, "bold")
    lines = list(grid.align([Column("", [Span(f"  {case}") for case in cases]), *columns]))
    if grid.width(lines[0]) <= room:
        yield from lines
        return
    for index, case in enumerate(cases):
        facts = [f"{column.heading} {column.cells[index].text}".strip() for column in columns]
        yield from grid.paragraph(case, room, lead=INDENT)
        yield from ([Span(f"    {line}")] for line in grid.fill(facts, room - 4, " · "))


def _latency(cases: NamedCases, room: int) -> Iterator[Line]:
    named = [(name, findings.latency(record.latency)) for name, record in cases if record.latency]
    if named:
        columns = [Column(key, [Span(own[key]) for _, own in named], right=True) for key in named[0][1]]
        yield from _per_case("Latency of single calls", [name for name, _ in named], columns, room)


def _metrics(cases: NamedCases, room: int) -> Iterator[Line]:
    tables: dict[tuple[str, ...], NamedCases] = {}
    for name, record in cases:
        # A task has results even where it fails.
        if record.metrics and (record.seconds or record.kind != "llm"):
            tables.setdefault(tuple(record.metrics), []).append((name, record))
    for keys, named in tables.items():
        columns = [
            Column(plain(key), [Span(figures.metric(r, key)) for _, r in named], right=True) for key in keys
        ]
        yield from _per_case("Metrics", [name for name, _ in named], columns, room)
        if meanings := [f"{key} = {LLM_METRICS[key]}" for key in keys if key in LLM_METRICS]:
            yield from ([Span(f"  {line}", "dim")] for line in grid.fill(meanings, room - 2, " · "))


def _details(cases: NamedCases, room: int) -> Iterator[Line]:
    groups: dict[str, Finding] = {}
    for name, record in cases:
        details = names.without(record.details, UNSHOWN_DETAILS)
        if record.artifact and (record.artifact.path or "").startswith(f"{EXPORTS}/"):
            details["kept in the archive as"] = record.artifact.path
        for key, value in details.items():
            text = names.value(value)
            if len(text) > LONGEST_DETAIL:
                text = "too long to show; see results.jsonl in the archive"
            message = f"{plain(key)}: {text}"
            groups.setdefault(message, Finding(key, message)).cases.append((name, record))
    if groups:
        yield [Span("Details", "bold")]
    together: dict[tuple[str, ...], list[Finding]] = {}
    for finding in groups.values():
        together.setdefault(tuple(name for name, _ in finding.cases), []).append(finding)
    for facts in together.values():
        yield from grid.paragraph(_workload(facts[0], cases) or facts[0].where, room, lead=INDENT)
        for fact in facts:
            yield from grid.paragraph(fact.message, room, "dim", Span("    "))


def _workload(fact: Finding, cases: NamedCases) -> str | None:
    """The name of a workload, if a fact is about all of its `ok` cases and no other's, as a revision is."""
    (name, first), *others = fact.cases
    if not others or any(record.workload != first.workload for _, record in others):
        return None
    passed = {case for case, record in cases if record.workload == first.workload and record.status == "ok"}
    return name.rpartition(" on ")[0] if passed <= {case for case, _ in fact.cases} else None


def _profiles(cases: NamedCases, room: int) -> Iterator[Line]:
    profiled = [(name, record.profile) for name, record in cases if record.profile]
    if profiled:
        yield [Span("Profiles", "bold"), Span("  time per step, with the profiler's overhead", "dim")]
    for name, profile in profiled:
        yield from grid.paragraph(name, room, lead=INDENT)
        operators, scopes = _shares(profile.operators), _shares(profile.scopes)
        for title, entries in ("operators", operators), ("scopes", scopes), ("trace", [profile.trace]):
            for index, line in enumerate(grid.fill(map(plain, entries), room - 15, " · ")):
                yield [Span(f"    {'' if index else title:<11}", "dim"), Span(line)]


def _shares(parts: dict[str, float]) -> list[str]:
    total = sum(parts.values())
    return [
        f"{name} {figures.duration(seconds)} ({figures.percent(seconds / total if total else None)})"
        for name, seconds in findings.largest(parts, MOST_OPERATORS)
    ]


def _roofline(cases: NamedCases, room: int) -> Iterator[Line]:
    bounds = [(name, bound) for name, record in cases if (bound := findings.bound(record))]
    if not bounds:
        return
    columns = [
        Column("share of bound", [Span(figures.percent(bound.share)) for _, bound in bounds], right=True),
        Column("bound by", [Span(bound.limit) for _, bound in bounds]),
    ]
    yield from _per_case("Roofline", [name for name, _ in bounds], columns, room)
    if any(bound.share > 1 for _, bound in bounds):
        caveat = "Over 100%: the data stayed in cache, or the kernel does less arithmetic than is counted."
        yield from grid.paragraph(caveat, room, "dim", INDENT)


def _notes(notes: list[Finding], room: int) -> Iterator[Line]:
    for letter, note in zip(LETTERS, notes, strict=False):
        example = f" (figures for {note.cases[0][0]})" if note.varies else ""
        text = f"{note.heading}{example}: {' '.join(note.lines)}"
        yield from grid.paragraph(text, room, lead=Span(f"[{letter}] ", "yellow"))
    if rest := notes[len(LETTERS) :]:
        others = f"{counted(len(rest), 'further note')}: see `mlbench report`"
        yield [Span(f"[{OTHER_NOTES}] ", "yellow"), Span(others)]


def _failures(failures: list[Finding], room: int) -> Iterator[Line]:
    for failure in failures:
        style = "bold" if failure.heading == "unsupported" else "bold red"
        yield from grid.paragraph(failure.where, room, lead=Span(f"{failure.heading}  ", style))
        for line in failure.lines:
            yield from grid.paragraph(line, room, "dim", INDENT)


def _closing(archive: Archive, sections: list[Section], room: int) -> Iterator[Line]:
    if histories.has_steps(sections):
        yield from grid.paragraph(histories.BISECT, room)
    for facts in _legend(archive, sections), names.about(archive):
        yield from ([Span(line, "dim")] for line in grid.fill(facts, room, " · "))
    for problem in findings.problems(archive):
        yield from grid.paragraph(problem, room, lead=Span("Incomplete  ", "bold yellow"))
    yield from grid.paragraph(findings.tally(archive.records), room)


def _legend(archive: Archive, sections: list[Section]) -> Iterator[str]:
    seconds = [record.seconds for record in archive.records if record.seconds]
    if not seconds:
        return
    lines = [line for section in sections for line in section.lines]
    if histories.has_steps(sections):
        yield from histories.LEGEND
    sections = [section.ends for section in sections if section.has_rivals]
    if any(time.low is not None for time in seconds):
        if any(len(section.contenders) > 1 for section in sections):
            yield f"{layouts.FASTEST} clearly fastest"
        yield INTERVALS
    elif sections:
        yield "one process each: no intervals, so nothing is marked fastest"
    if any(section.baseline for section in sections):
        yield RATIO
    if lines:
        yield "ratio in a history = time / the time of the row marked anchor"
    if any(point.uncompared for line in lines for point in (*line.points, *line.beside)):
        yield f"{figures.NOT_COMPARED} in a history = not shown to compute what the anchor does"
    if any(row.uncompared(record) for section in sections for row, _, record in section.cases()):
        yield f"{figures.NOT_COMPARED} = not shown to compute what the baseline does"
    if times.by_mean(*archive.records):
        yield "time = the mean, not the median, where a case has the note stalls"
    yield from check_legend([each for each in archive.records if sections or quality.lossy(each)])
    if any(map(times.is_per_step, archive.records)):
        yield "a decode time is per step"


def check_legend(records: Sequence[Record]) -> Iterator[str]:
    """What the words in these records' check column mean."""
    shown = [record for record in records if record.seconds or record.check.error or record.quality]
    used = {word for record in shown for word in qualities.marked(record).split()}
    yield from (f"{word} = {meaning}" for word, meaning in CHECK_WORDS.items() if word in used)
