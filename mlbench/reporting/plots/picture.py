"""A whole picture: its charts, and a caption with all that a reader needs to judge them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from mlbench.errors import ConfigError
from mlbench.reporting import bisection, figures, findings, names, qualities
from mlbench.reporting.plots import choosing, fonts, marks
from mlbench.reporting.plots.bisection import Pairs
from mlbench.reporting.plots.choosing import Choice
from mlbench.reporting.plots.sheet import FAILURE, INK, MARGIN, NORMAL, TITLE, Sheet, blank
from mlbench.reporting.sections import arrange, named_cases
from mlbench.reporting.text import counted, listed, plain
from mlbench.results import quality, times
from mlbench.results.archive import Archive
from mlbench.results.bisection import Bisection
from mlbench.results.records import Record

# A caption gives this many failures, and as many kinds of note. `mlbench show` has them all, uncut.
MOST_REMARKS = 8
LONGEST_REMARK = 300


def of_sweep(archive: Archive, choice: Choice, form: str) -> bytes:
    records = choosing.selected(archive.records, choice)
    charts = choosing.charts(records, choice)
    drawn = {id(record) for chart in charts for record in chart.records}
    cases = named_cases(arrange(records))
    with blank(form) as sheet:
        for (experiment, context), own in groupby(
            charts, lambda c: (c.section.experiment, c.section.context)
        ):
            sheet.paragraph(fonts.shortened(experiment, LONGEST_REMARK), TITLE, INK)
            sheet.paragraph(fonts.shortened(" · ".join(context), LONGEST_REMARK), NORMAL)
            sheet.y += NORMAL
            for chart in own:
                chart.draw(sheet)
                sheet.y += MARGIN
        sheet.paragraph(" ".join(dict.fromkeys(sentence for chart in charts for sentence in chart.legend)))
        if left_out := [name for name, record in cases if id(record) not in drawn]:
            which = fonts.shortened(listed(left_out, "; "), LONGEST_REMARK)
            sheet.paragraph(
                f"Not drawn, as they are on none of these charts' axes ({len(left_out):,}): {which}."
            )
        if len(records) < len(archive.records):
            whole = counted(len(archive.records), "case")
            sheet.paragraph(
                f"{len(records):,} of the archive's {whole}, picked with {plain(choice.narrowing)}."
            )
        _caption(sheet, replace(archive, records=tuple(records)), cases, findings.problems(archive))
        return sheet.content()


def of_bisection(archive: Archive, found: Bisection, choice: Choice, form: str) -> bytes:
    if choice.kind not in (None, "history", "ratios") or choice.x or choice.y:
        raise ConfigError(
            "A bisection is always drawn as the ratios of its pairs. Leave out --kind, --x and --y."
        )
    # Each pair is an experiment of its own, so the flags go by benchmark and axes alone.
    picked = {r.workload for r in choosing.selected(archive.records, choice)}
    searches = [(line, search) for line, search in found.searches if line.comparison.workload in picked]
    charts = [Pairs(line, search) for line, search in searches]
    records = [record for chart in charts for record in chart.records]
    conclusion = bisection.conclusion(replace(found, searches=searches))
    if not records:
        raise ConfigError(f"There is no time to draw. {conclusion}")
    if len(records) // 2 + choosing.ROWS_PER_AXIS * len(charts) > choosing.MOST_ROWS and len(picked) > 1:
        raise choosing.too_large([record.model_copy(update={"experiment": ""}) for record in records])
    with blank(form) as sheet:
        sheet.paragraph(conclusion, TITLE, INK)
        sheet.y += NORMAL
        for chart in charts:
            chart.draw(sheet)
            sheet.y += MARGIN
        if len(searches) < len(found.searches):
            sheet.paragraph(f"Only a part of the bisection, picked with {plain(choice.narrowing)}.")
        sheet.paragraph("Each pair was timed by itself until the answer was clear. Intervals allow for that.")
        cases = [(plain(record.experiment), record) for record in records]
        _caption(sheet, replace(archive, records=tuple(records)), cases, findings.problems(archive))
        return sheet.content()


def _caption(sheet: Sheet, shown: Archive, cases: findings.NamedCases, problems: list[str]) -> None:
    sheet.paragraph(" ".join(_legend(shown.records)))
    failures = [f"{each.heading} ({each.where}): {each.lines[0]}" for each in findings.failures(cases)]
    kinds = {note for record in shown.records if record.status == "ok" for note in marks.notes(record)}
    first = {each.heading: each for each in reversed(findings.notes(cases)) if each.heading in kinds}
    notes = [f"{kind} (such as {each.cases[0][0]}): {each.lines[0]}" for kind, each in sorted(first.items())]
    for remarks in failures, notes:
        for remark in remarks[:MOST_REMARKS]:
            sheet.paragraph(fonts.shortened(remark, LONGEST_REMARK))
        if remarks[MOST_REMARKS:]:
            sheet.paragraph(f"And {len(remarks) - MOST_REMARKS:,} more, which `mlbench show` gives.")
    for problem in problems[-MOST_REMARKS:]:
        sheet.paragraph(f"Incomplete: {problem}", colour=FAILURE)
    date = plain(shown.manifest.get("created", ""))[:10]
    sheet.y += NORMAL / 2
    sheet.paragraph(" · ".join(filter(None, [*names.about(shown), date])), colour=INK)


def _legend(records: Sequence[Record]) -> Iterator[str]:
    timed = [record for record in records if record.ranked]
    bounded = [bool(record.seconds and record.seconds.low) for record in timed]
    if any(bounded):
        yield "Bars are 95% intervals."
    if not all(bounded):
        yield "A case that was timed in one process has no interval."
    yield "A hollow point has a caveat, which is named beside it or below its chart."
    if times.by_mean(*timed):
        yield "Times are medians, or means where a case stalls."
    if any(map(times.is_per_step, timed)):
        yield "A decode time is per step."
    if any(map(quality.lossy, timed)):
        yield f"A {qualities.LOSSY} case gives up some accuracy, and is held only to a quality budget."
    if any(r.check.against == "none" or (r.ratio and r.ratio.checked is False) for r in timed):
        yield f"A case that is {marks.UNCHECKED} or {figures.NOT_COMPARED} may do other work than the rest."
