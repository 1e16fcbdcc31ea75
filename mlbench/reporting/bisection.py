"""A bisection's findings as text, as Markdown to file upstream, and as JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from mlbench.reporting import figures, markdown, names, reproducing, shifts
from mlbench.reporting.markdown import escape
from mlbench.reporting.text import counted, listed, plain
from mlbench.results import times, user_files
from mlbench.results.archive import Archive
from mlbench.results.attribution import Attribution
from mlbench.results.bisection import Bisection, Line, Pair, Search

NOUNS = {"install": "release", "rev": "commit"}
RESULTS = {
    "wrong": "the result became wrong",
    "fixed": "the result became right",
    "differs": "the result changed",
}
# The notes of a record that bear on whether a step, or the lack of one, is real.
BLIND = ("not_its_code", "not_imported")
CAVEATS = (*BLIND, "borrowed", "untracked", "also_differ", "stalls")


def change(pair: Pair) -> str:
    if pair.ratio is None:
        return RESULTS.get(pair.verdict or "", "both results are wrong, so neither is timed")
    assert pair.low is not None and pair.high is not None
    verdict = pair.verdict or ("unsure" if pair.is_unsure else "no step")
    digits = 1 if pair.ratio >= 10 else 2 if pair.ratio >= 0.1 else 4
    span = f"{pair.low:.{digits}f} to {pair.high:.{digits}f}" if pair.low > 0 else "no interval"
    return f"{verdict}, {pair.ratio:.{digits}f}× the time ({span})"


def between(line: Line, pair: Pair) -> str:
    return plain(f"{line.labels[pair.before]} to {line.labels[pair.after]}")


def conclusion(bisection: Bisection) -> str:
    verdicts = [step.verdict for *_, step in bisection.steps]
    counts = {
        "slowdown": verdicts.count("slower"),
        "speed-up": verdicts.count("faster"),
        "changed result": sum(verdict in RESULTS for verdict in verdicts),
    }
    if not any(search.whole for _, search in bisection.searches):
        return "Nothing was compared: fewer than two releases or commits ran."
    if bisection.exit_status == 1:
        return "Nothing was timed: the results are wrong at every release or commit that was tried."
    found = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    gaps = (
        ", but part of the range could not be judged"
        if any(_has_gaps(*each) for each in bisection.searches)
        else ""
    )
    text = f"Found {found or f'no step of over {bisection.threshold * 100:g}%'}{gaps}."
    if counts["slowdown"] > 1:
        line, _, worst = max(bisection.steps, key=lambda step: step[2].ratio or 0)
        text += f" The largest slowdown is in {plain(line.name)}, from {between(line, worst)}."
    return text


def _has_gaps(line: Line, search: Search) -> bool:
    is_whole = search.whole and search.whole.after - search.whole.before == len(line.cases) - 1
    return not is_whole or any(
        pair.is_unsure or pair.ratio is None or _is_blind(pair) for pair in search.rest
    )


def _is_blind(pair: Pair) -> bool:
    return any(key in pair.new.notes for key in BLIND)


def as_text(bisection: Bisection) -> str:
    lines = []
    for line, search in bisection.searches:
        lines.append(heading(line, search))
        for step in search.steps:
            lines.append(f"  {between(line, step)}: {change(step)}")
            found = step.attribution
            said = [*details(line, search, step), *(shifts.sentences(found) if found else ())]
            lines += [f"    {text}" for text in said]
        lines += [f"  {text}" for text in limits(line, search)]
        lines.append("")
    return "\n".join([*lines, conclusion(bisection)]) + "\n"


def as_markdown(bisection: Bisection, archive: Archive) -> str:
    blocks = [f"**{escape(conclusion(bisection))}**"]
    for line, search in bisection.searches:
        for step in search.steps:
            blocks.append(f"### {escape(line.name)}, {escape(between(line, step))}: {escape(change(step))}")
            blocks.append("\n".join(f"- {escape(text)}" for text in details(line, search, step)))
            blocks += shifts.blocks(found) if (found := step.attribution) else []
            blocks.append(
                reproducing.sides((archive.environment, [step.old]), (archive.environment, [step.new]))
            )
            blocks += ["To reproduce:", markdown.code("\n".join(_commands(archive, line, step)), "sh")]
        scope = [heading(line, search), *limits(line, search)]
        blocks.append("\n".join(f"- {escape(text)}" for text in scope))
    # A commit's code is in the repository.
    with_code = any(line.key == "install" for line, _ in bisection.searches)
    for name, text in user_files.sources(archive, with_code).items() if bisection.steps else ():
        language = "python" if name.endswith(".py") else "yaml"
        blocks.append(markdown.folded(escape(name), [markdown.code(text, language)]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_json(bisection: Bisection, archive: Archive) -> str:
    searches = bisection.searches
    document = {
        "conclusion": conclusion(bisection),
        "exit_status": bisection.exit_status,
        "threshold": bisection.threshold,
        "archive": str(archive.path),
        "steps": [_step(line, search, step) for line, search, step in bisection.steps],
        "overall": [_pair(line, search.whole) for line, search in searches if search.whole],
        "skipped": [
            {**_line(line), "at": line.version(point), "status": record.status, "reason": record.reason}
            for line, search in searches
            for point, record in sorted(search.skipped.items())
        ],
        "limits": [
            f"{plain(line.name)}: {text}" for line, search in searches for text in limits(line, search)
        ],
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def heading(line: Line, search: Search) -> str:
    span = f"{plain(line.name)}: {counted(len(line.cases), NOUNS[line.key])}"
    return (
        f"{span}. From {between(line, search.whole)}: {change(search.whole)}." if search.whole else f"{span}."
    )


def _inside(search: Search, step: Pair) -> tuple[range, bool]:
    """The points between its ends, and whether any of them runs."""
    points = range(step.before + 1, step.after)
    return points, any(point not in search.skipped for point in points)


def details(line: Line, search: Search, step: Pair) -> Iterator[str]:
    old, new, (inside, is_gradual) = step.old, step.new, _inside(search, step)
    noun = NOUNS[line.key]
    if is_gradual:
        yield f"No single {noun} accounts for it: it adds up over {counted(len(inside) + 1, noun)}."
    elif inside:
        labels = listed([plain(line.labels[point]) for point in inside])
        yield f"It came in {plain(line.labels[step.after])} or in one that does not run: {labels}."
    if line.key == "rev" and new.commit and not is_gradual and not new.commit.changes:
        yield plain(f"{new.commit.hash} ({new.commit.date[:10]}): {new.commit.subject}")
    before, after = times.shown(old, new), times.shown(new, old)
    if step.ratio and before and after:
        durations = f"{figures.duration(before.value)} to {figures.duration(after.value)}"
        yield f"From {durations}, confirmed in {len(new.samples)} fresh processes of each."
        if not (new.ratio and new.ratio.checked):
            yield "The two were not shown to compute the same."
    else:
        yield plain(f"{(old if step.verdict == 'fixed' else new).reason}")
    for note in dict.fromkeys(side.notes[key] for key in CAVEATS for side in (old, new) if key in side.notes):
        yield plain(f"Note: {note}.")


def limits(line: Line, search: Search) -> Iterator[str]:
    """What the search could not see."""
    reasons: dict[str, list[str]] = {}
    for point, record in sorted(search.skipped.items()):
        reason = f"{record.status}: {record.reason}" if record.reason else f"unranked: {record.unranked}"
        reasons.setdefault(reason, []).append(line.labels[point])
    for reason, labels in reasons.items():
        yield plain(f"Skipped {listed(labels)}, {reason}")
    if (whole := search.whole) is None:
        return
    if whole.before:
        yield plain(
            f"Not searched: what comes before {line.labels[whole.before]}, which is the first to run."
        )
    if whole.after < len(line.cases) - 1:
        yield plain(f"Not searched: it stops running at {line.labels[whole.after + 1]}.")
    if untimed := [between(line, pair) for pair in search.rest if pair.ratio is None]:
        yield f"Not timed, since the results are wrong: {listed(untimed)}."
    for pair in search.rest:
        if pair.is_unsure:
            yield f"{between(line, pair)}: {change(pair)}. Raise measure.max_processes to find out."
    if (widest := max((pair.after - pair.before for pair in search.rest), default=0)) > 1:
        noun = NOUNS[line.key]
        yield f"A change that was undone within {counted(widest - 1, noun)} may have been missed."
    notes = (
        pair.new.notes[key] for pair in search.rest for key in (*BLIND, "untracked") if key in pair.new.notes
    )
    yield from (plain(f"Note: {note}.") for note in dict.fromkeys(notes))


def _commands(archive: Archive, line: Line, step: Pair) -> list[str]:
    """A plain sweep of the two, which takes far less time than the search."""
    ends = (step.before, step.after)
    values = [line.version(p) if line.key == "rev" else str(line.cases[p].settings.install) for p in ends]
    values = [f"'{text}'" if "," in text and not text.startswith("[") else text for text in values]
    dropped = (f"{line.key}=", "out=", "only=", "profile=")
    words = archive.environment.get("command") or ["mlbench"]
    kept = [w for w in words if w != "bisect" and not w.lstrip("+").startswith((*dropped, "--threshold"))]
    added = [f"only={line.comparison.benchmark}", f"{line.key}={','.join(values)}"]
    added += ["profile=true"] if step.attribution else []
    variables = archive.environment.get("variables") or {}
    return [
        reproducing.shell_line([*kept, *added, "out=step"], variables),
        f"mlbench compare step --by {line.key}",
    ]


def _line(line: Line) -> dict[str, Any]:
    contender = names.without(line.cases[0].contender, [line.key])
    comparison = line.comparison
    return {**comparison.model_dump(include={"experiment", "benchmark", "axes"}), "contender": contender}


def _pair(line: Line, pair: Pair) -> dict[str, Any]:
    return {
        **_line(line),
        "before": line.version(pair.before),
        "after": line.version(pair.after),
        **{key: getattr(pair, key) for key in ("verdict", "ratio", "low", "high")},
    }


def _step(line: Line, search: Search, step: Pair) -> dict[str, Any]:
    found = step.attribution or Attribution([], [], None)
    inside, is_gradual = _inside(search, step)
    return {
        **_pair(line, step),
        "between": [line.version(point) for point in inside],
        "gradual": is_gradual,
        "operators": [asdict(shift) for shift in found.operators],
        "scopes": [asdict(shift) for shift in found.scopes],
        "details": list(details(line, search, step)),
    }
