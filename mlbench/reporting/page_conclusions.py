"""What a bisection or `tune` found, for the top of the report. The records alone do not say."""

import json
from typing import Any

from mlbench.reporting import bisection, figures, names, qualities, shifts, tuning
from mlbench.reporting.text import listed, plain
from mlbench.results import archive as archives
from mlbench.results import quality, ranking, times
from mlbench.results.archive import Archive
from mlbench.results.bisection import Bisection, Line, Pair, Search
from mlbench.results.records import Record
from mlbench.results.tuning import is_full_precision

TUNED = "tune.json"
PAIRS = (
    "Each ratio is the later time over the earlier one, with an interval that allows for stopping as soon as "
    "the answer was clear. The rest of this page shows the runs one pair at a time: choose one from the menu."
)
STAGES = (
    "The rest of this page shows one stage at a time: choose one from the menu. "
    "The search gives rough times. The winner comes from the confirmation, which times the best ones again."
)


def of_bisection(found: Bisection) -> dict[str, Any]:
    """`opening` is the experiment that the rest of the page shows first."""
    pairs = [*(step for *_, step in found.steps), *(each.whole for _, each in found.searches if each.whole)]
    return {
        "title": "Bisection",
        "subjects": [plain(line.comparison.benchmark) for line, _ in found.searches],
        "opening": plain(pairs[0].new.experiment) if pairs else None,
        "answer": bisection.conclusion(found),
        "parts": [_search(line, search) for line, search in found.searches],
        "caption": PAIRS,
    }


def _search(line: Line, search: Search) -> dict[str, Any]:
    pairs = sorted([*search.steps, *search.rest], key=lambda pair: pair.before)
    sentences = [
        f"{bisection.between(line, step)}: {text}"
        for step in search.steps
        for text in (
            *bisection.details(line, search, step),
            *(shifts.sentences(step.attribution) if step.attribution else ()),
        )
    ]
    return {
        "name": bisection.heading(line, search),
        "pairs": [_pair(line, pair) for pair in pairs],
        "sentences": [*sentences, *bisection.limits(line, search)],
    }


def _pair(line: Line, pair: Pair) -> dict[str, Any]:
    lossy = quality.lossy(pair.old) or quality.lossy(pair.new)
    caveats = [qualities.LOSSY] if lossy else []
    if pair.ratio and not ranking.compared(pair.old, pair.new):
        caveats.append(figures.NOT_COMPARED)
    interval = {"low": pair.low, "high": pair.high} if pair.low else {}
    return {
        "name": bisection.between(line, pair),
        "text": bisection.change(pair),
        "step": bool(pair.verdict),
        "caveats": caveats,
        "lossy": lossy,
        "ratio": pair.ratio and {"value": pair.ratio, **interval},
    }


def of_tuning(archive: Archive) -> dict[str, Any] | None:
    """None for an ordinary sweep, or for a search that was interrupted."""
    try:
        with archives.member(archive.path, TUNED) as stream:
            answers = json.load(stream)["workloads"]
        winners = [record for each in answers if (record := _record(each, archive))]
        return {
            "title": "Tuning",
            "subjects": [plain(each["benchmark"]) for each in answers],
            "opening": plain(winners[0].experiment) if winners else None,
            "parts": [_workload(each, archive) for each in answers],
            "caption": STAGES,
        }
    except (*archives.UNREADABLE, TypeError):
        return None


def _workload(answer: dict[str, Any], archive: Archive) -> dict[str, Any]:
    name = tuning.title(answer["benchmark"], answer["axes"])
    winner = _record(answer, archive)
    if winner is None:
        return {"name": name, "answer": f"No winner: {plain(answer['problem'])}.", "sentences": []}
    sentences = []
    if answer["ties"]:
        sentences.append(f"It ties with {listed(list(map(_name, answer['ties'])), '; ')}.")
    if answer["baseline"] in answer["ties"]:
        sentences.append("So nothing was shown to be faster than the baseline.")
    if (exact := answer["full_precision"]) and (record := _record(exact, archive)):
        sentences.append(f"The fastest in full precision is {_standing(exact['contender'], record, answer)}.")
    if untried := list(map(_name, answer["not_tried"])):
        sentences.append(f"The budget left no time to try {listed(untried, '; ')}.")
    sentences += [plain(f"{kind}: {note}") for kind, note in answer["notes"].items()]
    sentences.append(plain(f"Its preset is {answer['preset']}."))
    loss = f"It gives up precision ({qualities.marked(winner)}), so try it on your own data."
    return {
        "name": name,
        "answer": f"Winner: {_standing(answer['winner'], winner, answer)}.",
        "warning": "" if is_full_precision(winner) else loss,
        "sentences": sentences,
    }


def _record(measured: dict[str, Any], archive: Archive) -> Record | None:
    """A contender has a record in each stage. Its time tells which one the answer is from."""
    found = (r for r in archive.records if (time := times.shown(r)) and time.value == measured["seconds"])
    return next(found, None)


def _name(settings: dict[str, Any]) -> str:
    return " ".join(names.words(settings))


def _standing(settings: dict[str, Any], record: Record, answer: dict[str, Any]) -> str:
    time = " ".join(figures.time(times.shown(record))).rstrip()
    unit = "step" if times.is_per_step(record) else "batch"
    text = f"{_name(settings)}, at {time} a {unit}"
    if record.items_per_second:
        text += f" ({figures.items(record)})"
    if record.is_baseline:
        return f"{text}. That is the baseline"
    if not (record.ratio and answer["baseline"]):
        return text
    # In a search for throughput, each batch size has a baseline of its own.
    baseline = answer["baseline"] | {key: settings[key] for key in ["batch_size"] if key in settings}
    ratio = " ".join(figures.ratio(record.ratio.value, record.ratio.low, record.ratio.high)).rstrip()
    return f"{text}. That is {ratio} the time of {_name(baseline)}"
