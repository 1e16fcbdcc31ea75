"""The gate's result in sentences: what it concludes, and how it got there."""

import statistics
from collections.abc import Iterator

from mlbench.reporting import figures, names, provenance, shifts
from mlbench.reporting.text import counted, plain
from mlbench.results.gate import CONFIDENCE, ORDER, REGRESSIONS, Gate, Outcome
from mlbench.results.memory import NOISE_BYTES

PAIRED = (
    " Each change compares calls that were timed in turns, so it is more precise than the two times, "
    "and can differ from new / old."
)


def conclusion(gate: Gate) -> str:
    if gate.outcome is Outcome.REFUSED:
        return f"Cannot judge: {_refusal(gate)}"
    if gate.outcome is Outcome.REGRESSED:
        return f"Regression: {_tally(gate, REGRESSIONS)}."
    doubts = " ".join(_doubts(gate))
    if gate.outcome is Outcome.UNDECIDED:
        advice = " Try measure=thorough, or a larger threshold." if gate.doubtful else ""
        return f"Undecided. {doubts}{advice}"
    if doubts:
        # Many read only the first word.
        return f"{doubts} No regression was shown, which is enough without --strict."
    limits = {
        "time": f"is more than {_threshold(gate)} slower",
        "memory": f"rose in memory by more than {_memory_threshold(gate)}",
        "p99": f"is more than {_threshold(gate)} slower at p99",
    }
    return f"Passed: no judged case {', or '.join(limits[metric] for metric in gate.metrics)}."


def _refusal(gate: Gate) -> str:
    if not gate.counts["matched"]:
        if gate.key:
            return f"no two contenders differ only in {plain(gate.key)}."
        return "the archives have no case in common. Run the same experiment and settings."
    if gate.without_memory:
        return f"memory is not reported for {counted(len(gate.without_memory), 'case')}."
    if lacking := gate.without_p99:
        return f"p99 is missing for {counted(len(lacking), 'case')}. {plain(lacking[0].reason)}"
    if gate.metrics == ("memory",):
        return "no case is ok on both sides. `mlbench show` gives the reasons."
    if any(judgement.ratio for judgement in gate.judgements):
        alone = " --metric memory needs none." if "memory" in gate.metrics else ""
        return f"there are no intervals. Run with measure=default or measure=thorough.{alone}"
    if any(judgement.pair.timed and judgement.verdict == "skipped" for judgement in gate.judgements):
        return "no case ran any of the commits' code. Check that the benchmark imports it."
    return "no case has a ranked time on both sides. `mlbench show` gives the reasons."


def _doubts(gate: Gate) -> Iterator[str]:
    bounds = [each.high for each in gate.doubtful if each.high is not None]
    if unbounded := len(gate.doubtful) - len(bounds):
        yield f"A slowdown of any size cannot be ruled out in {counted(unbounded, 'case')}."
    if bounds:
        most = f"{'up to ' if max(bounds) <= figures.LARGEST_BOUND else ''}{figures.bound(max(bounds))}"
        yield f"A slowdown of {most} cannot be ruled out in {counted(len(bounds), 'case')}."
    if gate.without_baseline:
        cases = counted(len(gate.without_baseline), "case")
        yield f"A regression cannot be ruled out in {cases} where the baseline failed: nothing was compared."
    if gate.incomplete:
        yield "An archive is incomplete, so a regression cannot be ruled out."


def _threshold(gate: Gate) -> str:
    return f"{gate.threshold * 100:g}%"


def _memory_threshold(gate: Gate) -> str:
    return f"{_threshold(gate)} and {NOISE_BYTES >> 20} MiB"


def counts(gate: Gate) -> str:
    cases = ", ".join(f"{amount:,} {name}" for name, amount in gate.counts.items())
    return f"{cases}. Verdicts: {_tally(gate, ORDER) or 'none'}."


def _tally(gate: Gate, verdicts: tuple[str, ...]) -> str:
    found = gate.verdicts
    return ", ".join(f"{found[verdict]:,} {verdict}" for verdict in verdicts if found[verdict])


def method(gate: Gate) -> Iterator[str]:
    if gate.key:
        olds = (judgement.pair.old for judgement in gate.judgements)
        values = (names.setting(gate.key, names.contender(old).get(gate.key)) for old in olds if old)
        if baseline := " or ".join(dict.fromkeys(values)):
            yield f"The baseline (old) is {baseline}, timed in the same sweep.{PAIRED * bool(gate.judged)}"
    else:
        probe = "Whether the machine's own speed changed was not measured."
        if gate.drift is not None:
            probe = (
                f"The time of a fixed test of the machine's speed changed by {figures.change(gate.drift)}."
            )
        yield (
            f"These runs were not timed together. {probe} Each interval is widened for that and for "
            "run-to-run noise. The changes are shown as measured."
        )
    yield from provenance.summary(gate)
    yield from _on_profiles(gate)
    if "memory" in gate.metrics:
        yield f"Memory is the peak and any growth. A rise counts beyond {_memory_threshold(gate)}."
    judged = [*(gate.judged if "time" in gate.metrics else ()), *gate.tails]
    detectable = [each.detectable for each in judged if each.detectable is not None]
    if detectable:
        what = "change" if {"time", "p99"} <= set(gate.metrics) else "case"
        together = f" for all {counted(len(detectable), what)} together" * (len(detectable) > 1)
        text = f"Intervals are at {CONFIDENCE:.0%} confidence{together}, "
        text += f"and the threshold is {_threshold(gate)}. The smallest slowdown that could have shown"
        text += f" (detectable) is {figures.bound(1 + statistics.median(detectable))}"
        if len(detectable) > 1:
            text += f" in the median case and {figures.bound(1 + max(detectable))} in the noisiest"
        yield f"{text}."


def _on_profiles(gate: Gate) -> Iterator[str]:
    whys = [(each, each.why) for each in gate.judgements if each.why]
    if any(why.operators or why.scopes for _, why in whys):
        yield "The times of operators and scopes are rough: the measured time, split as in one profile."
    bare = [each for each, why in whys if why.doubt == "missing" and each.verdict == "slower"]
    # A side with this note was run with profile=true already.
    if any(not any(side and "profile" in side.notes for side in each.pair) for each in bare):
        yield shifts.DOUBTS["missing"]
