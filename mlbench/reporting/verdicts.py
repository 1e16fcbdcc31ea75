"""The gate's result as a table, as Markdown for a pull request, and as JSON."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from rich.console import Console

from mlbench.reporting import cautions, figures, grid, markdown, names, provenance, reproducing, shifts
from mlbench.reporting.conclusions import conclusion, counts, method
from mlbench.reporting.console import WIDEST_PROSE
from mlbench.reporting.grid import Column, Line, Span
from mlbench.reporting.markdown import escape
from mlbench.reporting.text import counted, plain
from mlbench.results import times
from mlbench.results.attribution import Attribution
from mlbench.results.gate import ORDER, REGRESSIONS, Gate, Judgement, Outcome
from mlbench.results.records import Record

STYLES = {
    **dict.fromkeys(REGRESSIONS, "bold red"),
    "inconclusive": "yellow",
    "faster": "green",
    "smaller": "green",
}
# A pull request's comment holds 65,536 characters.
MOST_MARKDOWN_ROWS = 100
LONGEST_MARKDOWN_REASON = 200
MOST_MARKDOWN_EXPLAINED = 5


class Entry(NamedTuple):
    case: str
    verdict: str
    old: str
    new: str
    change: str
    interval: str
    detectable: str
    # Empty unless memory is gated.
    memory: str
    reason: str
    # Where both sides have a profile. It is shown under the row, or under the table.
    why: Attribution | None = None


def show(gate: Gate, console: Console) -> None:
    lines = list(_table(_entries(gate), grid.room(console)))
    room = min(grid.room(console), WIDEST_PROSE)
    for text in method(gate):
        lines += grid.paragraph(text, room, "dim")
    for warning in cautions.warnings(gate):
        lines += grid.paragraph(plain(warning), room, lead=Span("Warning  ", "bold yellow"))
    lines += grid.paragraph(counts(gate), room)
    lines += grid.paragraph(conclusion(gate), room, _style(gate))
    grid.write(lines, console)


def as_markdown(gate: Gate) -> str:
    entries = _entries(gate)
    hidden = ("why",) if "memory" in gate.metrics else ("why", "memory")
    fields = [field for field in Entry._fields if field not in hidden]
    rows = []
    for entry in entries[:MOST_MARKDOWN_ROWS]:
        brief = entry._replace(reason=entry.reason[:LONGEST_MARKDOWN_REASON])
        cells = [escape(getattr(brief, field)) for field in fields]
        if entry.verdict in REGRESSIONS:
            cells[1] = f"**{cells[1]}**"
        rows.append(cells)
    parts = [f"**{escape(conclusion(gate))}**", counts(gate)]
    parts += [f"> Warning: {escape(warning)}" for warning in cautions.warnings(gate)]
    if rows:
        parts.append(markdown.table(fields, rows))
    if len(entries) > len(rows):
        parts.append(
            f"These are the worst {len(rows)} of {len(entries):,} {'rows' if gate.tails else 'cases'}."
        )
    parts += [*_explanations(entries), *map(escape, method(gate)), reproducing.section(gate)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _explanations(entries: list[Entry]) -> Iterator[str]:
    explained = [(entry, entry.why) for entry in entries if entry.why]
    for entry, why in explained[:MOST_MARKDOWN_EXPLAINED]:
        yield f"What changed in {escape(entry.case)} ({entry.change}):"
        yield from shifts.blocks(why)
    if more := explained[MOST_MARKDOWN_EXPLAINED:]:
        yield f"`--format json` has the operators of {counted(len(more), 'more case')}."


def as_json(gate: Gate) -> str:
    return json.dumps(document(gate), indent=2) + "\n"


def document(gate: Gate) -> dict[str, Any]:
    return {
        "outcome": gate.outcome.name.lower(),
        "exit_status": gate.outcome.value,
        "conclusion": conclusion(gate),
        "by": gate.key,
        "threshold": gate.threshold,
        "strict": gate.strict,
        "metrics": list(gate.metrics),
        **gate.counts,
        "drift": gate.drift,
        "warnings": cautions.warnings(gate),
        "changed_code": provenance.changed_code(gate),
        "cases": [_case(judgement, gate) for judgement in _worst_first(gate)],
    }


def _style(gate: Gate) -> str:
    if gate.outcome in (Outcome.REFUSED, Outcome.REGRESSED):
        return "bold red"
    return "bold green" if gate.certain else "bold yellow"


def _worst_first(gate: Gate) -> list[Judgement]:
    def place(each: Judgement) -> tuple[int, float]:
        shown = each.p99 if each.p99 and gate.metrics == ("p99",) else each
        return ORDER.index(each.verdict), -(shown.ratio or math.inf)

    return sorted(gate.judgements, key=place)


def _time(record: Record | None, rival: Record | None) -> str:
    if record and record.status != "ok":
        return record.status
    return figures.time(times.shown(record, rival), record.kind)[0] if record else figures.DASH


def _entries(gate: Gate) -> list[Entry]:
    """A gated p99 has a row of its own."""
    judgements = _worst_first(gate)
    labels = names.labels([judgement.pair.record for judgement in judgements])
    entries = []
    for label, each in zip(labels, judgements, strict=True):
        old, new = each.pair
        tail = each.p99 if "p99" in gate.metrics else None
        if not (tail and len(gate.metrics) == 1):
            memory = " to ".join(map(figures.held, each.memory or ())) if "memory" in gate.metrics else ""
            entries.append(_entry(label, each, _time(old, new), _time(new, old), memory))
        if tail and old and new:
            entries.append(_entry(f"{label} (p99)", tail, figures.p99(old), figures.p99(new), ""))
    return entries


def _entry(label: str, each: Judgement, old: str, new: str, memory: str) -> Entry:
    return Entry(
        case=label,
        verdict=each.verdict,
        old=old,
        new=new,
        change=figures.change(each.ratio),
        interval=figures.DASH
        if each.high is None
        else f"{figures.bound(each.low)} to {figures.bound(each.high)}",
        detectable=figures.bound(None if each.detectable is None else 1 + each.detectable),
        memory=memory,
        reason=plain(each.reason or ""),
        why=each.why if each.why and each.why.doubt != "missing" else None,
    )


def _table(entries: list[Entry], room: int) -> Iterator[Line]:
    if not entries:
        return
    columns = [Column("verdict", [Span(entry.verdict, STYLES.get(entry.verdict, "")) for entry in entries])]
    for heading in "old", "new", "change", "interval", "detectable", "memory":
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
        yield from grid.paragraph(entry.reason, min(room, WIDEST_PROSE), "dim", Span("   "))
        for text in shifts.sentences(entry.why) if entry.why else ():
            yield from grid.paragraph(text, room, lead=Span("   "))
    yield []


def _case(judgement: Judgement, gate: Gate) -> dict[str, Any]:
    case = judgement.pair.record.model_dump(include={"experiment", "benchmark", "axes"})
    case |= _verdict(judgement)
    case["p99"] = judgement.p99 and _verdict(judgement.p99)
    why = judgement.why or Attribution([], [])
    case |= {"operators": list(map(asdict, why.operators)), "scopes": list(map(asdict, why.scopes))}
    case["no_operators"] = why.doubt
    case["by_mean"] = times.by_mean(*judgement.pair)
    case["memory"] = judgement.memory and judgement.memory._asdict()
    case["warnings"] = [f"{text}: {own}" if own else text for text, own in cautions.about(judgement, gate)]
    for side, record in judgement.pair._asdict().items():
        case[side] = record and record.model_dump(
            mode="json",
            include={"id", "contender", "status", "seconds", "latency", "quality"},
            exclude={"latency": {"processes"}},
        )
    return case


def _verdict(judgement: Judgement) -> dict[str, Any]:
    fields = "verdict", "reason", "ratio", "low", "high", "detectable"
    return {field: getattr(judgement, field) for field in fields}
