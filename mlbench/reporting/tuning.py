"""What `tune` found, for a terminal and as JSON."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mlbench.core import backends
from mlbench.reporting import figures, findings, grid, names, qualities
from mlbench.reporting.console import INTERVALS, RATIO, WIDEST_PROSE, check_legend
from mlbench.reporting.grid import Column, Line, Span
from mlbench.reporting.text import counted, listed, plain
from mlbench.results import memory, times
from mlbench.results.archive import Archive
from mlbench.results.records import Record
from mlbench.results.tuning import Answer, Goal, is_untried

# The archive has the rest.
MOST_ROWS = 20
RATIO_FIELDS = {"ratio": "value", "low": "low", "high": "high"}


def lines(answers: Sequence[Answer], goal: Goal, archive: Archive, room: int) -> Iterator[Line]:
    room = min(room, WIDEST_PROSE)
    for answer in answers:
        yield [Span(title(answer.benchmark, answer.axes), "bold cyan")]
        for part in _table(answer, goal), _left_out(answer, goal, room), _verdict(answer, goal, room):
            if found := list(part):
                yield from [*found, []]
        if answer.winner:
            yield from _handed_over(answer, answer.winner, goal, archive)
    if timed := [record for answer in answers for record in answer.searched if record.seconds]:
        for facts in (INTERVALS, RATIO, *check_legend(timed)), names.about(archive):
            yield from ([Span(line, "dim")] for line in grid.fill(facts, room, " · "))


def title(benchmark: str, axes: Mapping[str, Any]) -> str:
    return " ".join([plain(benchmark), *names.words(axes)])


def name(record: Record, goal: Goal) -> str:
    settings = names.contender(record) | _batch_size(record, goal)
    idle = [key for key, usual in (("layout", "native"), ("dtype", "float32")) if settings.get(key) == usual]
    idle += ["compile"] * (len(backends.backend(record.backend).compile) == 1)
    return " ".join(names.words(names.without(settings, idle)))


def _batch_size(record: Record, goal: Goal) -> dict[str, Any]:
    return {"batch_size": record.settings.get("batch_size")} if goal.throughput else {}


def _table(answer: Answer, goal: Goal) -> Iterator[Line]:
    afresh = {record.id: record for record in answer.confirmed if record.seconds}
    order = [record for record in answer.searched if record.seconds]
    confirmed = [afresh[record.id] for record in order if record.id in afresh]
    confirmed.sort(key=lambda record: record is not answer.winner)
    others = [record for record in order if record.id not in afresh]
    rows = [*confirmed, *others[:MOST_ROWS]]
    if not rows:
        return

    def column(heading: str, texts: list[str], right: bool = False, gap: int = grid.GAP) -> Column:
        styles = ("bold" if each is answer.winner else "" if each.id in afresh else "dim" for each in rows)
        return Column(heading, list(map(Span, texts, styles)), right, gap)

    # A process or two of the search give no useful interval, and no ratio to act on.
    shown = [figures.time(times.shown(each)) for each in confirmed]
    shown += [(figures.duration(each.seconds.median, 2), "") for each in others[:MOST_ROWS] if each.seconds]
    ratios = [_ratio(record) if record.id in afresh else ("", "") for record in rows]
    heading, *body = grid.align(
        [
            column("", [f"  {name(record, goal)}" for record in rows]),
            column("time", [time for time, _ in shown], right=True),
            column("", [interval for _, interval in shown], gap=1),
            column("ratio", [ratio for ratio, _ in ratios], right=True),
            column("", [interval for _, interval in ratios], gap=1),
            column("throughput", [figures.items(each) if goal.throughput else "" for each in rows], True),
            column("p99", [figures.p99(each) if each.latency else "" for each in rows], right=True),
            column("memory", [_memory(each) if goal.max_memory else "" for each in rows], right=True),
            column("check", list(map(qualities.marked, rows))),
            column("", [_outcome(record, answer) for record in rows]),
        ]
    )
    yield heading
    if confirmed:
        yield from [[Span("The finalists, timed again:")], *body[: len(confirmed)]]
    if others:
        yield from [[Span("Rough times from the search:")], *body[len(confirmed) :]]
    if len(others) > MOST_ROWS:
        yield [Span(f"  and {len(others) - MOST_ROWS} slower ones", "dim")]


def _ratio(record: Record) -> tuple[str, str]:
    if record.is_baseline:
        return "baseline", ""
    return (
        figures.ratio(record.ratio.value, record.ratio.low, record.ratio.high) if record.ratio else ("", "")
    )


def _memory(record: Record) -> str:
    return figures.held(memory.sizes(record, record).new)


def _outcome(record: Record, answer: Answer) -> str:
    if record is answer.winner:
        return "winner"
    reason = answer.ruled_out.get(record.id, "")
    return "tie" if any(record is tie for tie in answer.ties) else plain(reason).partition(":")[0]


def _left_out(answer: Answer, goal: Goal, room: int) -> Iterator[Line]:
    """Those that have no time, and why."""
    latest = {record.id: record for record in answer.searched} | {r.id: r for r in answer.confirmed}
    cases = [(name(record, goal), record) for record in latest.values()]
    untried = [label for label, record in cases if is_untried(record)]
    for failure in findings.failures([case for case in cases if not is_untried(case[1])]):
        style = "bold" if failure.heading == "unsupported" else "bold red"
        yield from grid.paragraph(failure.where, room, lead=Span(f"{failure.heading}  ", style))
        yield from grid.paragraph(" ".join(failure.lines), room, lead=Span("  "))
    if untried:
        text = f"The budget left no time to try {counted(len(untried), 'contender')}: {listed(untried, '; ')}"
        yield from grid.paragraph(f"{text}. Raise --budget, or give some settings one value.", room, "yellow")


def _verdict(answer: Answer, goal: Goal, room: int) -> Iterator[Line]:
    winner = answer.winner
    if winner is None:
        yield from grid.paragraph(f"No answer: {plain(answer.problem)}.", room, "bold red")
        return
    yield from grid.paragraph(f"Winner: {_standing(winner, answer, goal)}.", room, "bold green")
    said = []
    if answer.ties:
        tied = listed([name(each, goal) for each in answer.ties], "; ")
        said.append(f"It ties with {tied}.")
    if any(tie.is_baseline and tie.workload == winner.workload for tie in answer.ties):
        said.append("So nothing was shown to be faster than the baseline.")
    if exact := answer.full_precision:
        said.append(
            f"It gives up precision ({qualities.brief(winner)}), so try it on your own data. "
            f"The fastest in full precision is {_standing(exact, answer, goal)}."
        )
    if goal.max_p99 and winner.latency and (p99 := winner.latency.p99) and (p99.high or 0) > goal.max_p99:
        said.append(f"Its p99 may be as much as {figures.duration(p99.high)}, which is over the limit.")
    yield from grid.paragraph(" ".join(said), room)
    for kind, note in findings.caveats(winner).items():
        yield from grid.paragraph(plain(note), room, lead=Span(f"{plain(kind)}: ", "yellow"))


def _standing(record: Record, answer: Answer, goal: Goal) -> str:
    amount = figures.items(record) if goal.throughput else figures.time(times.shown(record))[0]
    text, baseline = f"{name(record, goal)}, at {amount}", answer.baseline(record)
    if record.is_baseline:
        return f"{text}. That is the baseline"
    if not (record.ratio and baseline):
        return f"{text}. The baseline has no time, so there is no ratio"
    return f"{text}: {' '.join(_ratio(record))} the time of {name(baseline, goal)}"


def _handed_over(answer: Answer, winner: Record, goal: Goal, archive: Archive) -> Iterator[Line]:
    assert answer.preset is not None
    words = [f"--config-dir={answer.preset.parents[1]}", f"backend={answer.preset.stem}"]
    words += [f"{key}={value}" for key, value in _batch_size(winner, goal).items()]
    yield [Span("Preset: ", "bold"), Span(plain(answer.preset))]
    yield [Span("  To use it, add: "), Span(plain(shlex.join(words)))]
    if model := artifact(winner, archive):
        yield [Span("Model: ", "bold"), Span(plain(model))]
    if answer.snippet:
        yield from [[Span("To run it without mlbench:", "bold")], []]
        yield from ([Span(line)] for line in answer.snippet.splitlines())
    yield []


def artifact(winner: Record, archive: Archive) -> Path | None:
    """The export or the quantised model that it ran."""
    return archive.path / winner.artifact.path if winner.artifact and winner.artifact.path else None


def as_json(answers: Sequence[Answer], goal: Goal, archive: Archive) -> str:
    document = {
        "goal": "throughput" if goal.throughput else "time",
        "max_p99_seconds": goal.max_p99,
        "max_memory_bytes": goal.max_memory,
        "archive": str(archive.path),
        "workloads": [_workload(answer, goal, archive) for answer in answers],
    }
    return json.dumps(document, indent=1) + "\n"


def _workload(answer: Answer, goal: Goal, archive: Archive) -> dict[str, Any]:
    def settings(record: Record | None) -> dict[str, Any] | None:
        return record.contender | _batch_size(record, goal) if record else None

    def measured(record: Record | None) -> dict[str, Any]:
        ratio = record and record.ratio
        time = record and times.shown(record)
        itself = 1.0 if record and record.is_baseline else None
        return {
            **{key: getattr(ratio, field, itself) for key, field in RATIO_FIELDS.items()},
            "seconds": time and time.value,
            "items_per_second": record and record.items_per_second,
            "quality": record and record.quality and record.quality.model_dump(),
        }

    winner, exact = answer.winner, answer.full_precision
    model = winner and artifact(winner, archive)
    return {
        "experiment": answer.experiment,
        "benchmark": answer.benchmark,
        "axes": answer.axes,
        "winner": settings(winner),
        "ties": list(map(settings, answer.ties)),
        "baseline": settings(winner and answer.baseline(winner)),
        **measured(winner),
        "notes": findings.caveats(winner) if winner else {},
        "full_precision": exact and {"contender": settings(exact), **measured(exact)},
        "not_tried": [settings(record) for record in answer.searched if is_untried(record)],
        "problem": answer.problem,
        "preset": answer.preset and str(answer.preset),
        "artifact": model and str(model),
        "snippet": answer.snippet,
    }
