"""The gate's result as a table, as Markdown for a pull request, and as JSON."""

import json
import math
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from rich.console import Console

from mlbench.reporting import figures, grid, markdown, names
from mlbench.reporting.grid import Column, Line, Span
from mlbench.reporting.markdown import escape
from mlbench.reporting.text import counted, plain
from mlbench.results.gate import CONFIDENCE, REGRESSIONS, Gate, Judgement, Outcome, Verdict
from mlbench.results.records import Record

ORDER = get_args(Verdict)
STYLES = {**dict.fromkeys(REGRESSIONS, "bold red"), "inconclusive": "yellow", "faster": "green"}
OUTCOME_STYLES = {Outcome.PASSED: "bold green", Outcome.UNDECIDED: "bold yellow"}
# A pull request's comment holds 65,536 characters.
MOST_MARKDOWN_ROWS = 100
LONGEST_MARKDOWN_REASON = 200
# A bound beyond this is uninformative.
LARGEST_SHOWN = 100.0


class Entry(NamedTuple):
    case: str
    verdict: str
    old: str
    new: str
    change: str
    interval: str
    detectable: str
    reason: str


def show(gate: Gate, console: Console) -> None:
    room = grid.room(console)
    lines = list(_table(_entries(gate), room))
    for text in _method(gate):
        lines += grid.paragraph(text, room, "dim")
    for warning in gate.warnings:
        lines += grid.paragraph(plain(warning), room, lead=Span("Warning  ", "bold yellow"))
    lines += grid.paragraph(_counts(gate), room)
    lines += grid.paragraph(conclusion(gate), room, OUTCOME_STYLES.get(gate.outcome, "bold red"))
    grid.write(lines, console)


def as_markdown(gate: Gate) -> str:
    entries = _entries(gate)
    rows = []
    for entry in entries[:MOST_MARKDOWN_ROWS]:
        cells = [escape(cell) for cell in (*entry[:-1], entry.reason[:LONGEST_MARKDOWN_REASON])]
        if entry.verdict in REGRESSIONS:
            cells[1] = f"**{cells[1]}**"
        rows.append(cells)
    parts = [f"**{escape(conclusion(gate))}**", _counts(gate)]
    parts += [f"> Warning: {escape(warning)}" for warning in gate.warnings]
    if rows:
        parts.append(markdown.table(Entry._fields, rows))
    if len(entries) > len(rows):
        parts.append(f"These are the worst {len(rows)} of {len(entries):,} cases.")
    return "\n\n".join([*parts, *map(escape, _method(gate))]) + "\n"


def as_json(gate: Gate) -> str:
    document = {
        "outcome": gate.outcome.name.lower(),
        "exit_status": gate.outcome.value,
        "conclusion": conclusion(gate),
        "by": gate.key,
        "threshold": gate.threshold,
        "strict": gate.strict,
        **gate.counts,
        "drift": gate.drift,
        "warnings": gate.warnings,
        "cases": [_case(judgement) for judgement in _worst_first(gate)],
    }
    return json.dumps(document, indent=2) + "\n"


def conclusion(gate: Gate) -> str:
    threshold = _threshold(gate)
    doubt = f"A slowdown of over {threshold} cannot be ruled out in {counted(len(gate.doubtful), 'case')}"
    if not gate.counts["matched"]:
        if gate.key:
            return f"Cannot judge: no two contenders differ only in {plain(gate.key)}."
        return "Cannot judge: the archives have no case in common. Run the same experiment and settings."
    if gate.outcome is Outcome.REFUSED:
        if any(judgement.ratio for judgement in gate.judgements):
            return "Cannot judge: there are no intervals. Run with measure=default or measure=thorough."
        return "Cannot judge: no case has a ranked time on both sides."
    if gate.outcome is Outcome.REGRESSED:
        return f"Regression: {_tally(gate, REGRESSIONS)}."
    if gate.outcome is Outcome.UNDECIDED:
        if not gate.doubtful:
            return "Undecided. An archive is incomplete, so a regression cannot be ruled out."
        return f"Undecided. {doubt}: try measure=thorough, or a larger threshold."
    if gate.doubtful:
        return f"Passed: no regression was shown. {doubt}."
    return f"Passed: no judged case is more than {threshold} slower."


def _threshold(gate: Gate) -> str:
    return f"{gate.threshold * 100:g}%"


def _counts(gate: Gate) -> str:
    counts = ", ".join(f"{amount:,} {name}" for name, amount in gate.counts.items())
    return f"{counts}. Verdicts: {_tally(gate, ORDER) or 'none'}."


def _tally(gate: Gate, verdicts: tuple[str, ...]) -> str:
    counts = gate.verdicts
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in verdicts if counts[verdict])


def _method(gate: Gate) -> Iterator[str]:
    if gate.key:
        olds = (judgement.pair.old for judgement in gate.judgements)
        values = dict.fromkeys(names.value(names.contender(old).get(gate.key)) for old in olds if old)
        if values:
            baseline = f"{plain(gate.key)}={' or '.join(values)}"
            yield f"The baseline (old) is {baseline}, timed in the same sweep."
    else:
        probe = "No probe measured the machine's drift."
        if gate.drift is not None:
            probe = f"A fixed probe's time changed by {figures.change(gate.drift)} beside the median case."
        yield (
            f"These runs were not timed together. {probe} Each interval is widened for drift and for "
            "run-to-run noise; the changes themselves are as measured."
        )
        yield from _upgrades(gate)
    if detectable := [each.detectable for each in gate.judged if each.detectable is not None]:
        text = f"Intervals hold at {CONFIDENCE:.0%} for {counted(len(detectable), 'case')} together"
        text += f", and the threshold is {_threshold(gate)}. The smallest slowdown that could have shown"
        text += f" (detectable) is {_bound(1 + statistics.median(detectable))}"
        if len(detectable) > 1:
            text += f" in the median case and {_bound(1 + max(detectable))} in the noisiest"
        yield f"{text}."


def _upgrades(gate: Gate) -> Iterator[str]:
    differences = dict.fromkeys(
        f"{package} {version} to {new.versions[package]}"
        for old, new in (judgement.pair for judgement in gate.judgements)
        if old and new
        for package, version in old.versions.items()
        if new.versions.get(package, version) != version
    )
    if differences:
        yield plain(f"Versions changed: {', '.join(differences)}.")


def _worst_first(gate: Gate) -> list[Judgement]:
    return sorted(gate.judgements, key=lambda each: (ORDER.index(each.verdict), -(each.ratio or math.inf)))


def _bound(ratio: float | None) -> str:
    return f"over {LARGEST_SHOWN:.0f}×" if ratio and ratio > LARGEST_SHOWN else figures.change(ratio)


def _time(record: Record | None) -> str:
    if record and record.status != "ok":
        return record.status
    return figures.time(record.seconds, record.kind)[0] if record else figures.DASH


def _entries(gate: Gate) -> list[Entry]:
    judgements = _worst_first(gate)
    labels = names.labels([judgement.pair.record for judgement in judgements])
    return [
        Entry(
            case=label,
            verdict=each.verdict,
            old=_time(each.pair.old),
            new=_time(each.pair.new),
            change=figures.change(each.ratio),
            interval=figures.DASH if each.high is None else f"{_bound(each.low)} to {_bound(each.high)}",
            detectable=_bound(None if each.detectable is None else 1 + each.detectable),
            reason=plain(each.reason or ""),
        )
        for label, each in zip(labels, judgements, strict=True)
    ]


def _table(entries: list[Entry], room: int) -> Iterator[Line]:
    if not entries:
        return
    columns = [Column("verdict", [Span(entry.verdict, STYLES.get(entry.verdict, "")) for entry in entries])]
    for heading in "old", "new", "change", "interval", "detectable":
        columns.append(Column(heading, [Span(getattr(entry, heading)) for entry in entries], right=True))
    top, *lines = grid.align([Column("case", [Span(entry.case) for entry in entries]), *columns])
    beside = grid.width(top) <= room
    if not beside:
        top, *lines = grid.align([Column("", [Span(" ")] * len(entries)), *columns])
    yield from (top, grid.rule(grid.width(top)))
    for entry, line in zip(entries, lines, strict=True):
        if not beside:
            yield from grid.paragraph(entry.case, room)
        yield line
        yield from grid.paragraph(entry.reason, room, "dim", Span("   "))
    yield []


def _case(judgement: Judgement) -> dict[str, Any]:
    case = judgement.pair.record.model_dump(include={"experiment", "benchmark", "axes"})
    for field in "verdict", "reason", "ratio", "low", "high", "detectable":
        case[field] = getattr(judgement, field)
    for side, record in judgement.pair._asdict().items():
        case[side] = record and record.model_dump(
            mode="json", include={"id", "contender", "status", "seconds"}
        )
    return case
