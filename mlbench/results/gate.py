"""The regression gate: a verdict on each case, and one on the whole."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal, get_args

from mlbench.results import attribution, changes, conditions, latency, memory, pairing
from mlbench.results.archive import Archive
from mlbench.results.attribution import Attribution
from mlbench.results.changes import Change, TailChange
from mlbench.results.memory import Sizes
from mlbench.results.pairing import Pair
from mlbench.results.records import Record

DEFAULT_METRICS = ("time",)
DEFAULT_THRESHOLD = 0.05
# The chance that all of a gate's intervals contain their true change (Bonferroni).
CONFIDENCE = 0.95
# exp() overflows a little above this. With two processes and many cases, a bound can be that large.
LARGEST_LOG = 700.0

# The worst first.
Verdict = Literal[
    "broken",
    "gone",
    "slower",
    "larger",
    "inconclusive",
    "faster",
    "smaller",
    "same",
    "fixed",
    "added",
    "skipped",
]
ORDER = get_args(Verdict)
REGRESSIONS = ("broken", "gone", "slower", "larger")


class Outcome(IntEnum):
    """Its value is the exit status."""

    PASSED = 0
    REFUSED = 2
    REGRESSED = 3
    UNDECIDED = 4


@dataclass(frozen=True)
class Judgement:
    pair: Pair
    verdict: Verdict
    reason: str | None = None
    # The new time over the old, and its interval after the correction for the number of cases.
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    # The smallest measured slowdown, as a share, that would have been called one.
    detectable: float | None = None
    # Where both sides are `ok`, whether or not memory is gated.
    memory: Sizes | None = None
    # The same judgement on p99, where both sides are `ok` and it is gated, or both have one.
    p99: "Judgement | None" = None
    # What the profiles say, where its time is gated and is `slower` or `faster`.
    why: Attribution | None = None


@dataclass(frozen=True)
class Gate:
    judgements: tuple[Judgement, ...]
    threshold: float
    strict: bool
    # The setting that paired the contenders of one archive. None for two archives.
    key: str | None
    # Whether an archive is damaged or lacks planned cases.
    incomplete: bool
    # The probe's new time over its old one, in the median case.
    drift: float | None
    # About whole archives. Those that name cases are in `reporting.cautions`.
    warnings: tuple[str, ...]
    metrics: tuple[str, ...]
    # That of the archive, or those of the old and the new one.
    environments: tuple[dict[str, Any], ...]

    @property
    def counts(self) -> dict[str, int]:
        pairs = [judgement.pair for judgement in self.judgements]
        return {
            "matched": sum(old is not None and new is not None for old, new in pairs),
            "added": sum(old is None for old, _ in pairs),
            "missing": sum(new is None for _, new in pairs),
        }

    @property
    def verdicts(self) -> Counter[str]:
        return Counter(judgement.verdict for judgement in self.judgements)

    @property
    def judged(self) -> list[Judgement]:
        return [judgement for judgement in self.judgements if judgement.high is not None]

    @property
    def doubtful(self) -> list[Judgement]:
        """The cases that may have slowed by more than the threshold, each by its more doubtful metric."""
        found = []
        for case in self.judgements:
            gated = [case] if "time" in self.metrics else []
            gated += [case.p99 or case] if "p99" in self.metrics else []
            if inconclusive := [each for each in gated if each.verdict == "inconclusive"]:
                found.append(max(inconclusive, key=lambda each: each.high or math.inf))
        return [each for each in found if each.high is None or each.high > 1 + self.threshold]

    @property
    def tails(self) -> list[Judgement]:
        """The judgements on p99, if it is gated."""
        return [each.p99 for each in self.judgements if each.p99 and "p99" in self.metrics]

    @property
    def without_p99(self) -> list[Judgement]:
        return [each for each in self.tails if each.ratio is None]

    @property
    def without_baseline(self) -> list[Pair]:
        """The cases in which anything may have happened, since the old side failed."""
        pairs = (judgement.pair for judgement in self.judgements)
        return [p for p in pairs if p.old and p.new and p.old.failed and p.new.status != "unsupported"]

    @property
    def without_memory(self) -> list[Judgement]:
        """The cases whose memory is gated and not reported."""
        if "memory" not in self.metrics:
            return []
        return [each for each in self.judgements if each.memory and None in each.memory]

    @property
    def certain(self) -> bool:
        """Whether nothing is left in which a regression could hide."""
        return not (self.doubtful or self.without_baseline or self.incomplete)

    @property
    def outcome(self) -> Outcome:
        if not self.counts["matched"]:
            return Outcome.REFUSED
        if any(verdict in REGRESSIONS for verdict in self.verdicts):
            return Outcome.REGRESSED
        if self.strict and self.without_baseline:
            return Outcome.UNDECIDED
        judged = {
            "time": bool(self.judged),
            "memory": any(each.memory for each in self.judgements),
            "p99": any(each.high is not None for each in self.tails),
        }
        if not all(judged[metric] for metric in self.metrics) or self.without_memory or self.without_p99:
            return Outcome.REFUSED
        return Outcome.UNDECIDED if self.strict and not self.certain else Outcome.PASSED


def within(
    archive: Archive,
    key: str,
    threshold: float = DEFAULT_THRESHOLD,
    strict: bool = False,
    metrics: tuple[str, ...] = DEFAULT_METRICS,
) -> Gate:
    """Judge contenders that were timed together and differ only in `key`."""
    pairs = pairing.by_key(archive.records, key)
    warnings = tuple(conditions.gaps(archive))
    judged = _judge(pairs, threshold, metrics, one_run=True)
    judgements = tuple(_in_one_sweep(judgement, key, complete=not warnings) for judgement in judged)
    return Gate(
        judgements, threshold, strict, key, bool(warnings), None, warnings, metrics, (archive.environment,)
    )


def across(
    old: Archive,
    new: Archive,
    threshold: float = DEFAULT_THRESHOLD,
    strict: bool = False,
    metrics: tuple[str, ...] = DEFAULT_METRICS,
) -> Gate:
    """Judge the cases of one archive against the same cases in an earlier one."""
    pairs = pairing.by_id(old.records, new.records)
    timed = [pair.timed for pair in pairs if pair.timed]
    drifts = [moved for pair in timed if (moved := changes.drift(*pair)) is not None]
    gaps = [*conditions.gaps(old), *conditions.gaps(new)]
    warnings = [*gaps, *conditions.hardware(old.environment, new.environment, timed)]
    warnings += conditions.variables(old.environment, new.environment, timed)
    warnings += conditions.settings_and_inputs(timed)
    if len(drifts) < len(timed):
        warnings.append(
            f"The machine's own speed was not recorded for {len(timed) - len(drifts)} of the cases, so their "
            f"intervals allow for a change in it of {changes.UNMEASURED_DRIFT:.0%} either way."
        )
    drift = math.exp(statistics.median(drifts)) if drifts else None
    judgements = tuple(_judge(pairs, threshold, metrics, one_run=False))
    environments = old.environment, new.environment
    return Gate(
        judgements, threshold, strict, None, bool(gaps), drift, tuple(warnings), metrics, environments
    )


def _judge(
    pairs: list[Pair], threshold: float, metrics: tuple[str, ...], one_run: bool
) -> Iterator[Judgement]:
    measure = changes.together if one_run else changes.apart
    measured = [measure(*pair.timed) if pair.timed else None for pair in pairs]
    tails = [changes.tails(*pair.timed, one_run) if pair.timed else None for pair in pairs]
    # Times that are not gated still give warnings, with intervals for as many cases.
    tested = [
        *(measured if "time" in metrics or "p99" not in metrics else ()),
        *(tails if "p99" in metrics else ()),
    ]
    confidence = 1 - (1 - CONFIDENCE) / max(sum(bool(each and each.has_interval) for each in tested), 1)
    for pair, change, tail in zip(pairs, measured, tails, strict=True):
        judgement = _by_time(pair, change, confidence, threshold) if change else _by_status(pair)
        old, new = pair
        if (
            "time" in metrics
            and judgement.verdict in ("slower", "faster")
            and old
            and new
            and judgement.ratio
        ):
            judgement = replace(judgement, why=attribution.attribute(old, new, judgement.ratio))
        both_ok = old and new and old.status == new.status == "ok"
        if old and new and both_ok:
            judgement = replace(judgement, memory=memory.sizes(old, new))
        if "memory" in metrics:
            judgement = _by_memory(judgement, threshold, "time" in metrics)
        if tail:
            judgement = replace(judgement, p99=_by_time(pair, tail, confidence, threshold))
        if "p99" in metrics and both_ok and any(side and side.ranked for side in pair):
            judgement = _by_p99(judgement, alone=len(metrics) == 1)
        yield judgement


def _by_p99(judgement: Judgement, alone: bool) -> Judgement:
    """Where more is gated, the worse verdict stands."""
    tail = judgement.p99 or Judgement(judgement.pair, "inconclusive", _no_p99(judgement.pair))
    if alone:
        return replace(judgement, p99=tail, verdict=tail.verdict, reason=tail.reason)
    if ORDER.index(tail.verdict) < ORDER.index(judgement.verdict):
        return replace(judgement, p99=tail, verdict=tail.verdict, reason="That is the verdict on its p99.")
    return replace(judgement, p99=tail)


def _no_p99(pair: Pair) -> str:
    if not pair.timed:
        return "One side is unranked; `mlbench show` says why."
    side, record = next((s, r) for s, r in pair._asdict().items() if not latency.behind_p99(r))
    why = record.notes.get("latency") or record.notes.get("latency_clock") or "run it with latency=true"
    return f"The {side} side has no p99: {why}."


def _by_memory(judgement: Judgement, threshold: float, time_too: bool) -> Judgement:
    """Where time is gated too, the worse verdict stands."""
    sizes = judgement.memory
    if sizes is None:
        return judgement
    moved = sizes.moved(threshold)
    if time_too and judgement.verdict == "slower":
        return replace(judgement, reason="It takes more memory too.") if moved > 0 else judgement
    if None in sizes:
        return replace(judgement, verdict="inconclusive", reason="Its memory is not reported.")
    if moved > 0:
        return replace(judgement, verdict="larger", reason=None)
    return judgement if time_too else replace(judgement, verdict="smaller" if moved else "same", reason=None)


def _by_time(pair: Pair, change: Change | TailChange, confidence: float, threshold: float) -> Judgement:
    interval = change.interval(confidence)
    if interval is None:
        return Judgement(
            pair,
            "inconclusive",
            "One process gives no interval. Run with measure=default.",
            math.exp(change.log),
        )
    low, high = interval
    least = math.log1p(threshold)
    verdict: Verdict = "inconclusive"
    if low > least:
        verdict = "slower"
    elif high < -least:
        verdict = "faster"
    elif low >= -least and high <= least:
        verdict = "same"
    logs = (change.log, low, high, least + change.log - low)
    ratio, lowest, highest, detectable = (math.exp(min(log, LARGEST_LOG)) for log in logs)
    return Judgement(pair, verdict, None, ratio, lowest, highest, detectable - 1)


def _by_status(pair: Pair) -> Judgement:
    old, new = pair
    if old is None:
        return Judgement(pair, "added", _failure(pair.record))
    if new is None:
        return Judgement(pair, "gone" if old.status == "ok" else "skipped", _failure(old))
    if new.status != "ok":
        return Judgement(pair, "broken" if old.status == "ok" else "skipped", _failure(new))
    if old.status != "ok":
        return Judgement(pair, "fixed", f"It was {_failure(old)}")
    if not old.ranked and not new.ranked:
        return Judgement(pair, "skipped", new.unranked or "It has no time.")
    return Judgement(pair, "inconclusive", new.unranked or old.unranked or "It has no samples to compare.")


def _in_one_sweep(judgement: Judgement, key: str, complete: bool) -> Judgement:
    old, new = pair = judgement.pair
    if key == "rev" and pair.timed and any("not_its_code" in side.notes for side in pair.timed):
        return Judgement(pair, "skipped", "None of the commit's code ran in it.")
    if judgement.verdict == "gone" and complete:
        return Judgement(pair, "skipped", "The sweep has no case to compare it with.")
    # Two peers that disagree are both a `mismatch`, since either may be wrong. That must fail the gate.
    both_marked = old and new and old.status == new.status == "mismatch"
    if both_marked and pair.record.check.against in ("peers", "statistics"):
        return Judgement(pair, "broken", judgement.reason)
    return judgement


def _failure(record: Record) -> str | None:
    return None if record.status == "ok" else f"{record.status}: {record.reason or 'no reason was recorded'}"
