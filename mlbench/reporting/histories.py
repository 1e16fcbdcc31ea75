"""A history in words, which the console, the Markdown export and the report share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from mlbench.reporting import figures, names
from mlbench.reporting.sections import Section
from mlbench.reporting.text import counted, listed, plain
from mlbench.results import history, ranking, times
from mlbench.results.gate import CONFIDENCE, DEFAULT_THRESHOLD
from mlbench.results.history import Line, Point, Step
from mlbench.results.records import Record, version_changes

SLOWER, FASTER, STATUS = "▲", "▼", "◆"
ANCHOR = "anchor"
LEGEND = (
    f"{SLOWER} {FASTER} a step in time, clearly over {DEFAULT_THRESHOLD:.0%}",
    f"{STATUS} a change of status",
)
BISECT = "Confirm a step with `mlbench bisect`."
ENDS = "The ends of the range, and the other contenders"
BESIDE = "Beside the range"


class Entry(NamedTuple):
    """One release or commit, as a row of a table."""

    point: Point
    label: str
    subject: str
    time: str
    spread: str
    # Or why there is none, such as its status.
    ratio: str
    interval: str
    mark: str


def titled(section: Section) -> Iterator[tuple[str, Line]]:
    for row in section.rows:
        for line in section.along(row):
            yield f"{row.name} on {' '.join(names.words(line.settings))}", line


def heading(line: Line) -> str:
    """What the labels are of: commits, or the releases of a package."""
    if line.key == "rev":
        return "commit"
    return plain(line.records[0].contender.get(line.key, "")).partition("@")[0] or "release"


def label(record: Record, key: str) -> str:
    if record.position:
        return plain(record.position.label)
    value = record.contender.get(key)
    return names.setting(key, value) if value in (None, ".") else names.value(value)


def entries(line: Line) -> Iterator[Entry]:
    for point in (*line.points, *line.beside):
        record = point.record
        subject = plain(record.commit.subject) if record.commit else ""
        if record.commit and (record.commit.changes or record.contender.get(line.key) == "."):
            subject = "(the working tree)"
        time = figures.time(times.shown(record), record.kind) if record.seconds else ("", "")
        marks = " ".join(_mark(step) for step in line.steps if step.after is record)
        yield Entry(point, label(record, line.key), subject, *time, *_ratio(line, point), marks)


def remarks(line: Line) -> Iterator[tuple[str, str]]:
    """A mark and a sentence for each step, and why there are none of time, if so."""
    yield from ((_mark(step)[0], _sentence(line, step)) for step in line.steps)
    timed = [point.record for point in line.points if history.ran(point.record)]
    if any(step.change for step in line.steps):
        return
    if len(timed) < 2:
        yield "", "Fewer than two releases or commits have a time to compare."
    elif all(len(record.samples) == 1 for record in timed):
        yield "", "One process gives no intervals, so no step in time is marked."
    elif not any(ranking.compared(a, b) for place, a in enumerate(timed) for b in timed[:place]):
        yield "", "No two of them were shown to compute the same, so no step in time is marked."
    else:
        yield "", "No step in time stands out from the noise. A gradual change shows only in the ratios."


def has_steps(sections: list[Section]) -> bool:
    return any(line.steps for section in sections for line in section.lines)


def _ratio(line: Line, point: Point) -> tuple[str, str]:
    record = point.record
    if point.ratio:
        return figures.ratio(point.ratio.value, *point.ratio.interval())
    if record.status != "ok":
        return record.status, ""
    if record is line.anchor:
        return ANCHOR, ""
    return "unranked" if record.unranked else figures.NOT_COMPARED if point.uncompared else figures.DASH, ""


def _mark(step: Step) -> str:
    if step.change is None:
        return STATUS
    return f"{SLOWER if step.change.log > 0 else FASTER} {math.expm1(step.change.log):+.0%}"


def _sentence(line: Line, step: Step) -> str:
    before, after, earliest, latest = (label(r, line.key) for r in (step.before, step.after, *step.within))
    if step.change and (interval := step.change.interval(CONFIDENCE)):
        change, low, high = (figures.change(math.exp(log)) for log in (step.change.log, *interval))
        parts = [f"{before} to {after}: {change} ({low} to {high})."]
    else:
        parts = [f"{before} to {after}: from {step.before.status} to {step.after.status}."]
    if skipped := [label(record, line.key) for record in line.skipped(step)]:
        passed = counted(len(skipped), "commit" if line.key == "rev" else "release")
        parts.append(f"It may lie at the {passed} between, which could not be judged: {listed(skipped)}.")
    if (earliest, latest) != (before, after):
        parts.append(f"Its place is uncertain: anywhere from {earliest} to {latest}.")
    if packages := version_changes(step.packages):
        parts.append(plain(f"Other packages changed too: {listed(packages)}."))
    return " ".join(parts)
