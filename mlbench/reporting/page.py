"""The HTML report: one file with its data, its script and Plotly inside."""

import hashlib
import json
import os
from importlib.resources import files
from pathlib import Path
from typing import Any

from mlbench.reporting import (
    extras,
    figures,
    findings,
    histories,
    names,
    overview,
    page_conclusions,
    page_data,
    qualities,
    reproducing,
)
from mlbench.reporting.console import check_legend
from mlbench.reporting.sections import Section, arrange, named_cases
from mlbench.reporting.text import listed, plain
from mlbench.results import times
from mlbench.results.archive import Archive
from mlbench.results.bisection import Bisection
from mlbench.results.tidy import flat

ASSETS = files("mlbench.reporting") / "assets"
# Each uses only those before it.
SCRIPTS = ("dom.js", "scales.js", "rows.js", "charts.js", "filter.js", "cases.js", "panels.js", "report.js")
# The mark is in the first lines of the file.
HEAD_BYTES = 1024


def render(archive: Archive, bisection: Bisection | None = None) -> str:
    """`bisection` is what the search found, where the archive is that of one."""
    extras.require("The report", "jinja2", "plotly")
    import jinja2
    from plotly.offline import get_plotlyjs

    def asset(name: str) -> str:
        return (ASSETS / name).read_text(encoding="utf-8")

    sections = arrange(archive.records)
    cases = named_cases(sections)
    conclusion = (
        page_conclusions.of_bisection(bisection) if bisection else page_conclusions.of_tuning(archive)
    )
    templates = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    templates.tests["approximate"] = page_data.is_approximate
    packages = archive.environment.get("packages") or {}
    return templates.from_string(asset("report.html")).render(
        mark=_mark(archive),
        title=_title(sections, conclusion),
        about=list(names.about(archive)),
        created=plain(archive.manifest.get("created", ""))[:10],
        tally=findings.tally(archive.records),
        problems=findings.problems(archive),
        summaries=[(section.ends, overview.summarise(section.ends)) for section in sections],
        check_legend=list(check_legend(archive.records)),
        has_decode=any(map(times.is_per_step, archive.records)),
        history_legend=histories.LEGEND,
        bisect=histories.BISECT.replace("`", "") if histories.has_steps(sections) else "",
        findings=[*findings.failures(cases), *findings.notes(cases)],
        environment=_environment(archive),
        packages=[(plain(name), plain(version)) for name, version in packages.items()],
        ratio=figures.ratio,
        extreme=lambda value: f"{value:.{figures.decimals(value, fewest=3 if value >= 1 else 2)}f}×",
        can_have_fastest=_can_have_fastest,
        worst_quality=_worst_quality,
        data=page_data.of(sections, conclusion),
        style=asset("report.css"),
        scripts=[get_plotlyjs(), *map(asset, SCRIPTS)],
    )


def is_report_of(path: Path, archive: Archive) -> bool:
    """Whether a file is an earlier report of this archive, which a new one may replace."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as stream:
        return _mark(archive).encode() in stream.read(HEAD_BYTES)


def _mark(archive: Archive) -> str:
    identity = json.dumps([archive.manifest, archive.environment], sort_keys=True)
    return f"mlbench report {hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def _title(sections: list[Section], conclusion: dict[str, Any] | None) -> str:
    """Each stage of a search is an experiment of its own, so a search is named after its benchmarks."""
    if conclusion:
        return f"{conclusion['title']} of {listed(list(dict.fromkeys(conclusion['subjects'])))}"
    return ", ".join(dict.fromkeys(section.experiment for section in sections)) or "No records"


def _can_have_fastest(section: Section) -> bool:
    """Being clearly the fastest takes an interval against every other contender."""
    timed = ([r.seconds for r in row.records.values() if r.ranked and r.seconds] for row in section.rows)
    return any(row and all(each.low is not None for each in row) for row in timed)


def _worst_quality(section: Section, standing: overview.Standing) -> str:
    """Over a contender's workloads: a language model's highest KL divergence, or else the lowest cosine."""
    own = (r for _, name, r in section.cases() if name == standing.contender and r.kind == "llm")
    if found := [(r.quality.kl, text) for r in own if r.quality and (text := qualities.texts(r).get("kl"))]:
        return f"{qualities.LABELS['kl']} {max(found)[1]}"
    return (
        "" if standing.cosine is None else f"{qualities.LABELS['cosine']} {qualities.cosine(standing.cosine)}"
    )


def _environment(archive: Archive) -> list[tuple[str, str]]:
    facts = flat(names.without(archive.environment, ["packages"]))
    facts |= {key: archive.manifest[key] for key in ("mlbench", "created") if key in archive.manifest}

    def text(key: str, value: Any) -> str:
        if key.endswith("_bytes") and isinstance(value, int):
            return figures.size(value)
        if key == "command" and isinstance(value, list):
            return reproducing.shell_line(value, {})
        return figures.DASH if value in (None, [], {}) else names.value(value)

    return [(plain(key.removesuffix("_bytes")), text(key, value)) for key, value in facts.items()]
