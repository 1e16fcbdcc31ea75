"""An archive as the JSON that the report's scripts draw. Each figure comes with the console's text for it."""

import math
from typing import Any

from mlbench.reporting import figures, findings, histories, names, overview, qualities
from mlbench.reporting.findings import Finding
from mlbench.reporting.sections import CONTEXT, Row, Section, named_cases
from mlbench.reporting.text import counted, plain
from mlbench.results import history, quality, times
from mlbench.results.latency import SHARES
from mlbench.results.records import Record
from mlbench.results.tidy import flat
from mlbench.results.tuning import is_full_precision

# Samples are stored as whole ten-thousandths of their case's time, which takes a quarter of the bytes.
SAMPLE_SCALE = 10_000
MOST_OPERATORS = 20


def of(sections: list[Section], conclusion: dict[str, Any] | None) -> Any:
    cases = named_cases(sections)
    places = {id(record): place for place, (_, record) in enumerate(cases)}
    return _finite(
        {
            "sampleScale": SAMPLE_SCALE,
            "conclusion": conclusion,
            "sections": [_section(section) for section in sections],
            "failures": [_finding(each, places) for each in findings.failures(cases)],
            "notes": [_finding(each, places) for each in findings.notes(cases)],
        }
    )


def is_approximate(record: Record) -> bool:
    """Whether its quality is worth a chart. A language model has one in full precision too."""
    return bool(record.quality) and not is_full_precision(record)


def _finding(finding: Finding, places: dict[int, int]) -> dict[str, Any]:
    """Where the messages differ in their figures each case has its own, since the filter may pick any."""

    def own(record: Record) -> str:
        alone = [*findings.failures([("", record)]), *findings.notes([("", record)])]
        return "\n".join(line for each in alone if each.heading == finding.heading for line in each.lines)

    return {
        "heading": finding.heading,
        "message": "\n".join(finding.lines),
        "cases": [(places[id(r)], name, own(r) if finding.varies else None) for name, r in finding.cases],
    }


def _section(section: Section) -> dict[str, Any]:
    rows = {row.first.workload: index for index, row in enumerate(section.rows)}
    cases = list(section.cases())
    positions = {record.id: index for index, (_, _, record) in enumerate(cases)}
    return {
        "experiment": section.experiment,
        "words": " ".join([section.experiment, *section.context]),
        "contenders": section.contenders,
        "baseline": section.baseline,
        "ends": section.ends.contenders,
        "lines": [_line(title, line, positions) for title, line in histories.titled(section)],
        "rows": [{"name": row.name, "inputs": names.shapes(row.first)} for row in section.rows],
        "cases": [{"row": rows[r.workload], "contender": name, **_case(row, r)} for row, name, r in cases],
        "curves": [
            {
                "title": curve.title,
                "axis": curve.axis,
                "series": [
                    {"name": name, "points": [(x, positions[record.id]) for x, record in points]}
                    for name, points in curve.series.items()
                ],
            }
            for curve in overview.curves(section.ends, with_gaps=True)
            if curve.axis not in overview.LABELS
        ],
    }


def _line(title: str, line: history.Line, positions: dict[str, int]) -> dict[str, Any]:
    """Each point is drawn at its ratio times the anchor's time, so that the machine's drift cancels."""
    points = []
    for entry in histories.entries(line):
        record, ratio = entry.point.record, entry.point.ratio
        point = {"case": positions[record.id], "beside": not record.position, **entry._asdict()}
        del point["point"]
        if line.anchor and (time := times.shown(line.anchor, record)) and (ratio or record is line.anchor):
            factors = (ratio.value, *ratio.interval()) if ratio else (1.0, None, None)
            scaled = (factor and factor * time.value for factor in factors)
            point["drawn"] = dict(zip(("value", "low", "high"), scaled, strict=True))
        points.append(point)
    return {
        "title": title,
        "axis": histories.heading(line),
        "points": points,
        "remarks": list(histories.remarks(line)),
    }


def _case(row: Row, record: Record) -> dict[str, Any]:
    usual = {key: record.settings[key] for key in CONTEXT if key in record.settings}
    settings = usual | flat(record.axes) | names.contender(record)
    case: dict[str, Any] = {
        "status": "unranked" if record.status == "ok" and record.unranked else record.status,
        "ranked": record.ranked,
        "failed": record.failed,
        "unchecked": record.check.against == "none",
        # For the filter, which should find `backend=jax` although the page only says `jax`.
        "words": " ".join(f"{plain(key)}={names.value(item)}" for key, item in settings.items()),
        "fastest": row.fastest is record,
        "uncompared": row.uncompared(record),
        # The words that mark it wherever its time is shown.
        "lossy": _lossy(record),
        "approximate": is_approximate(record),
        "reason": "\n".join(map(plain, (record.reason or "").splitlines())),
        "notes": [plain(f"{findings.label(key)}: {text}") for key, text in findings.caveats(record).items()],
        "facts": [(plain(key), names.value(value)) for key, value in _facts(record).items()],
        "metrics": {
            plain(key): {"value": value, "text": figures.metric(record, key)}
            for key, value in record.metrics.items()
        },
    }

    def figure(name: str, value: float | None, text: str, **more: Any) -> None:
        if value is not None:
            case[name] = {"value": value, "text": text, **more}

    if record.status in ("ok", "mismatch"):
        budget = quality.budget(record)
        figure("check", record.check.error or 0, qualities.LOSSY if budget else figures.check(record.check))
    for name, text in qualities.texts(record).items():
        figure(name, getattr(record.quality, name), text)
    if record.quality:
        by = "kl" if record.kind == "llm" else "cosine"
        case["quality"] = {"text": qualities.marked(record), "by": by, "limit": record.quality.budget.get(by)}
    # Only what was shown to be exact may be drawn as such.
    case["exact"] = not (record.quality or case["lossy"] or case["uncompared"] or case["unchecked"])
    if artifact := record.artifact:
        figure("size", artifact.bytes, figures.size(artifact.bytes))
        figure("load", artifact.load_seconds, figures.duration(artifact.load_seconds, fewest=2))
    figure("first", record.first_call_seconds, figures.duration(record.first_call_seconds, fewest=2))
    figure("memory", record.peak_memory_bytes, figures.size(record.peak_memory_bytes))
    figure("growth", record.memory_growth_bytes, figures.size(record.memory_growth_bytes))
    figure("device", record.device_seconds, figures.duration(record.device_seconds))
    figure("energy", record.energy_joules, f"{figures.number(record.energy_joules)} J")
    if (seconds := times.shown(record)) and seconds.value > 0:
        text, spread = figures.time(seconds, record.kind)
        figure("time", seconds.value, text, spread=spread, low=seconds.low, high=seconds.high)
        scale = SAMPLE_SCALE / seconds.value
        case["samples"] = [[round(sample * scale) for sample in process] for process in record.samples]
    if latency := record.latency:
        for name in SHARES:
            if percentile := getattr(latency, name):
                text, spread = figures.percentile(percentile)
                figure(name, percentile.value, text, spread=spread, low=percentile.low, high=percentile.high)
        figure("slowest", latency.max, figures.duration(latency.max), spread=f"of {latency.calls:,}")
    if record.ranked:
        items, flops, bandwidth = record.items_per_second, record.flops_per_second, findings.bandwidth(record)
        figure(
            "items", items, figures.items(record), unit=figures.items_unit(record), **_turned(items, seconds)
        )
        figure("flops", flops, figures.rate(flops, "FLOP"), **_turned(flops, seconds))
        figure("bandwidth", bandwidth, figures.rate(bandwidth, "B"))
    if record.kind == "llm":
        case["phase"] = plain(record.settings.get("phase", ""))
    if record.ranked and (ratio := record.ratio) and not case["uncompared"]:
        text, spread = figures.ratio(ratio.value, ratio.low, ratio.high)
        figure("ratio", ratio.value, text, spread=spread, low=ratio.low, high=ratio.high)
    if bound := findings.bound(record):
        figure("bound", bound.share, figures.percent(bound.share), spread=bound.limit)
    if bound and record.roof and record.flops and record.bytes:
        peak, traffic = record.roof.flops_per_second, record.roof.bytes_per_second
        name = f"{figures.rate(peak, 'FLOP')}, {figures.rate(traffic, 'B')}"
        case["roof"] = {"name": name, "peak": peak, "bandwidth": traffic}
        case["work"] = {"flops": record.flops, "bytes": record.bytes}
    if profile := record.profile:
        case["profile"] = {
            "trace": profile.trace,
            "steps": profile.steps,
            "operators": _shares(profile.operators),
            "scopes": _shares(profile.scopes),
        }
    return case


def _lossy(record: Record) -> str:
    if not quality.lossy(record):
        return ""
    return qualities.marked(record) if qualities.texts(record) else qualities.LOSSY


def _turned(rate: float | None, time: times.Time | None) -> dict[str, Any]:
    """A rate is a constant over the time, so it has the time's interval turned over."""
    if not (rate and time and time.low and time.high):
        return {}
    low, high = rate * time.value / time.high, rate * time.value / time.low
    prefix, size = next((each for each in figures.PREFIXES if rate >= each[1]), figures.PREFIXES[-1])
    span = figures.ratio(rate / size, low / size, high / size)[1]
    return {"low": low, "high": high, "interval": span.replace(")", f"{prefix})")}


def _facts(record: Record) -> dict[str, Any]:
    found = {"budget": qualities.budget(record)}
    if artifact := record.artifact:
        found["made by"] = artifact.method or ""
        found["made in"] = (
            figures.duration(artifact.build_seconds, fewest=2) if artifact.build_seconds else ""
        )
        found["file"] = artifact.path or ""
    return record.details | {key: text for key, text in found.items() if text}


def _shares(seconds: dict[str, float]) -> list[tuple[str, float, str, str]]:
    """The largest parts, then the others together, and last the total."""
    total, parts = sum(seconds.values()), findings.largest(seconds, len(seconds))
    if others := parts[MOST_OPERATORS:]:
        parts[MOST_OPERATORS:] = [(counted(len(others), "other"), sum(each for _, each in others))]
    return [
        (name, each / total, figures.duration(each), figures.percent(each / total))
        for name, each in ([*parts, ("Total", total)] if total > 0 else [])
    ]


def _finite(value: Any) -> Any:
    """A browser's JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: item if key == "samples" else _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
