"""Which contender is the fastest, in a sentence for each workload."""

from collections.abc import Iterator, Sequence

from mlbench.reporting import figures, names, qualities
from mlbench.reporting.text import listed
from mlbench.results import quality, ranking
from mlbench.results.records import Record


def fastest(records: Sequence[Record]) -> Iterator[str]:
    workloads: dict[str, list[Record]] = {}
    for record in records:
        workloads.setdefault(record.workload, []).append(record)
    shared = names.common([record.axes for record in records])
    for own in workloads.values():
        if text := _sentence(own):
            title = names.workload(own[0], names.without(own[0].axes, shared))
            yield f"{title}: {text}"


def _sentence(records: Sequence[Record]) -> str | None:
    """None where there is nothing to choose between."""
    ordered = [each for each in ranking.by_time(records) if not ranking.uncompared(each, records)]
    if len(ordered) < 2 or not any(ranking.compared(ordered[0], each) for each in ordered[1:]):
        return None
    best, *others = ordered
    text = _name(best, records)
    text += f" (lossy, {qualities.brief(best)})" if quality.lossy(best) else ""
    if close := [each for each in others if not ranking.beats(best, each)]:
        rivals = listed([_name(each, records) for each in close], "; ")
        text += f" has the least time, but was not shown to be faster than {rivals}"
    else:
        text += " is the fastest"
    baseline = next((each for each in records if each.is_baseline), None)
    if best.ratio and baseline:
        ratio = " ".join(filter(None, figures.ratio(best.ratio.value, best.ratio.low, best.ratio.high)))
        text += f". It takes {ratio} the time of {_name(baseline, records)}"
    return f"{text}."


def _name(record: Record, rivals: Sequence[Record]) -> str:
    shared = names.common([names.contender(each) for each in rivals])
    return " ".join(names.words(names.without(names.contender(record), shared)))
