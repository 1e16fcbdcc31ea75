"""An archive as CSV, Markdown, Parquet or a dashboard's JSON."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from mlbench.reporting import (
    dashboard,
    extras,
    figures,
    findings,
    histories,
    markdown,
    names,
    overview,
    qualities,
)
from mlbench.reporting.markdown import escape
from mlbench.reporting.sections import Row, Section, arrange, named_cases
from mlbench.reporting.text import plain
from mlbench.results import history, quality, tidy, times
from mlbench.results.archive import Archive
from mlbench.results.records import Record

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA = re.compile(r"\s*[=+\-@]")
LEGEND = (
    "Times are medians per batch, or means where a note says that a case stalls. A ratio is the time divided "
    "by the baseline's, from samples taken side by side, where the two were shown to compute the same. The "
    "check is what the outputs were compared with, and their error."
)
INTERVALS_LEGEND = (
    "± and brackets give 95% intervals. Bold marks the fastest, where its ratio to every other contender "
    "has an interval wholly below 1."
)
NO_INTERVALS_LEGEND = (
    "Each case was timed in one process, so there are no intervals and none is marked fastest."
)
QUALITY_LEGEND = "A lossy case is held only to a quality budget; cos is the cosine to the exact outputs."
BANDWIDTH_LEGEND = (
    "Where memory limits a case, B/s is the least that it must read and write, divided by its time. "
    "Data that stays in cache can make that exceed the memory's bandwidth."
)


def as_csv(archive: Archive) -> bytes:
    columns = tidy.columns(archive.records)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in zip(*columns.values(), strict=True))
    return text.getvalue().encode()


def as_parquet(archive: Archive) -> bytes:
    extras.require("Parquet", "pandas", "pyarrow")
    stream = io.BytesIO()
    archive.frame().to_parquet(stream, engine="pyarrow", index=False)
    return stream.getvalue()


def as_markdown(archive: Archive) -> bytes:
    return ("\n\n".join(filter(None, _blocks(archive))) + "\n").encode()


FORMATS = {
    "csv": as_csv,
    "markdown": as_markdown,
    "parquet": as_parquet,
    "github-action-benchmark": dashboard.as_json,
}
SUFFIXES = {".csv": "csv", ".md": "markdown", ".parquet": "parquet", ".json": "github-action-benchmark"}


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # CSV is often printed, so it carries no escape codes either.
    text = "\n".join(plain(line) for line in cell.splitlines())
    return f"'{text}" if FORMULA.match(text) else text


def _blocks(archive: Archive) -> Iterator[str]:
    sections = arrange(archive.records)
    for section in sections:
        yield f"### {escape(section.experiment)}"
        yield escape(" · ".join(section.context))
        for title, line in histories.titled(section):
            yield from (f"#### {escape(title)}", _history(line))
            yield "\n".join(f"- {escape(' '.join(remark).strip())}" for remark in histories.remarks(line))
        if section.has_rivals:
            yield from (f"#### {histories.ENDS}" if section.lines else "", _table(section.ends))
    cases = named_cases(sections)
    yield from _models(cases)
    yield from _latency(cases)
    yield "\n".join(_item("metrics", name, _metrics(record)) for name, record in cases if record.metrics)
    remarks = [*findings.failures(cases), *findings.notes(cases)]
    yield "\n".join(_item(each.heading, each.where, " ".join(each.lines)) for each in remarks)
    yield from (f"> Incomplete: {escape(problem)}" for problem in findings.problems(archive))
    has_intervals = any(record.seconds and record.seconds.low is not None for record in archive.records)
    legend = f"{LEGEND} {INTERVALS_LEGEND if has_intervals else NO_INTERVALS_LEGEND}"
    yield f"{legend} {QUALITY_LEGEND}" if any(section.has_quality for section in sections) else legend
    if any(map(times.is_per_step, archive.records)):
        yield "A decode time is per step."
    tables = [section.ends for section in sections if section.has_rivals]
    if any(overview.overall(table)[0] for table in tables):
        yield overview.OVERALL_LEGEND
    if any(findings.bandwidth(record) for table in tables for _, _, record in table.cases()):
        yield BANDWIDTH_LEGEND
    if any(section.lines for section in sections):
        yield f"In a history, a ratio is the time divided by the anchor's. {'; '.join(histories.LEGEND)}."
    yield histories.BISECT if histories.has_steps(sections) else ""
    yield escape(" · ".join([findings.tally(archive.records), *names.about(archive)]))


def _item(heading: str, where: str, text: str) -> str:
    return f"- **{escape(heading)}** ({escape(where)}): {escape(text)}"


def _models(cases: findings.NamedCases) -> Iterator[str]:
    rows = [{"case": name, **_model(record)} for name, record in cases if record.quality or record.artifact]
    if rows:
        headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
        yield "### Models"
        yield markdown.table(headings, ([escape(row[heading]) for heading in headings] for row in rows))


def _model(record: Record) -> dict[str, str]:
    scores, artifact = qualities.texts(record), record.artifact
    return {
        **{label: scores.get(name, "") for name, label in qualities.LABELS.items()},
        "budget": qualities.budget(record),
        "size": figures.size(artifact.bytes) if artifact else "",
        "load": figures.duration(artifact.load_seconds, fewest=2) if artifact else "",
    }


def _latency(cases: findings.NamedCases) -> Iterator[str]:
    named = [(name, findings.latency(record.latency)) for name, record in cases if record.latency]
    if named:
        yield "### Latency of single calls"
        yield markdown.table(["case", *named[0][1]], ([escape(name), *own.values()] for name, own in named))


def _metrics(record: Record) -> str:
    return ", ".join(f"{key} {figures.metric(record, key)}" for key in record.metrics)


def _history(line: history.Line) -> str:
    rows = [
        {
            "label": entry.label if entry.point.record.position else f"{entry.label} (beside the range)",
            "subject": entry.subject,
            "time": f"{entry.time} {entry.spread}".strip(),
            "ratio": f"{entry.ratio} {entry.interval}".strip(),
            "step": entry.mark,
            "check": qualities.marked(entry.point.record) if entry.time or entry.point.record.quality else "",
        }
        for entry in histories.entries(line)
    ]
    keys = [key for key in rows[0] if any(row[key] for row in rows)]
    headings = [escape(histories.heading(line)), *keys[1:]]
    return markdown.table(headings, ([escape(row[key]) for key in keys] for row in rows))


def _table(section: Section) -> str:
    headings = ["workload"]
    for contender in section.contenders:
        name = escape(contender)
        headings += [f"{name} (baseline)" if contender == section.baseline else name, "check"]
    rows = [
        [escape(row.name), *(cell for name in section.contenders for cell in _cells(row, name))]
        for row in section.rows
    ]
    title, rivals = overview.overall(section)
    if means := {rival.contender: _mean(rival) for rival in rivals}:
        rows.append([title, *(cell for name in section.contenders for cell in (means.get(name, "1×"), ""))])
    return markdown.table(headings, rows)


def _mean(standing: overview.Standing) -> str:
    if standing.mean is None:
        return figures.NOT_COMPARED if standing.uncompared else figures.DASH
    text = " ".join(figures.ratio(standing.mean, standing.low, standing.high)).rstrip()
    return ", ".join([text, *standing.caveats])


def _cells(row: Row, contender: str) -> tuple[str, str]:
    record = row.records.get(contender)
    if record is None:
        return figures.DASH, ""
    if record.seconds is None and record.status != "ok":
        return record.status, qualities.brief(record) if record.quality else ""
    time, spread = figures.time(times.shown(record), record.kind)
    text = f"{f'**{time}**' if row.fastest is record else time} {spread}".rstrip()
    if quality.lossy(record):
        text += f", {qualities.LOSSY}"
    if record.status != "ok" or record.unranked:
        text += f", {record.status if record.status != 'ok' else 'unranked'}"
    elif row.uncompared(record):
        text = f"{text.rstrip()}, {figures.NOT_COMPARED}"
    elif record.ratio:
        text += f", {' '.join(figures.ratio(record.ratio.value, record.ratio.low, record.ratio.high))}"
    if record.ranked and record.items_unit and record.items_per_second:
        text = f"{text.rstrip()}, {escape(figures.items(record))}"
    if bandwidth := findings.bandwidth(record):
        text = f"{text.rstrip()}, {figures.rate(bandwidth, 'B')}"
    return text.rstrip(), qualities.brief(record)
