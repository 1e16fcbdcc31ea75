"""The regression gate: a verdict on each case, and one on the whole."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

from mlbench.results import changes, conditions, memory, pairing
from mlbench.results.archive import Archive
from mlbench.results.changes import Change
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
        """The cases that may have slowed by more than the threshold."""
        if "time" not in self.metrics:
            return []
        inconclusive = (each for each in self.judgements if each.verdict == "inconclusive")
        return [each for each in inconclusive if each.high is None or each.high > 1 + self.threshold]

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
        judged = self.judged if "time" in self.metrics else any(each.memory for each in self.judgements)
        if not judged or self.without_memory:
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
    judged = _judge(pairs, changes.together, threshold, metrics)
    judgements = tuple(_in_one_sweep(judgement, complete=not warnings) for judgement in judged)
    return Gate(judgements, threshold, strict, key, bool(warnings), None, warnings, metrics)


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
    warnings += conditions.settings_and_inputs(timed)
    if len(drifts) < len(timed):
        warnings.append(
            f"No probe time for {len(timed) - len(drifts)} of the cases, so a drift of "
            f"{changes.UNMEASURED_DRIFT:.0%} either way is assumed for them."
        )
    drift = math.exp(statistics.median(drifts)) if drifts else None
    judgements = tuple(_judge(pairs, changes.apart, threshold, metrics))
    return Gate(judgements, threshold, strict, None, bool(gaps), drift, tuple(warnings), metrics)


def _judge(
    pairs: list[Pair],
    measure: Callable[[Record, Record], Change | None],
    threshold: float,
    metrics: tuple[str, ...],
) -> Iterator[Judgement]:
    measured = [measure(*pair.timed) if pair.timed else None for pair in pairs]
    tests = sum(change is not None and change.standard_error is not None for change in measured)
    confidence = 1 - (1 - CONFIDENCE) / max(tests, 1)
    for pair, change in zip(pairs, measured, strict=True):
        judgement = _by_time(pair, change, confidence, threshold) if change else _by_status(pair)
        old, new = pair
        if old and new and old.status == new.status == "ok":
            judgement = replace(judgement, memory=memory.sizes(old, new))
        yield _by_memory(judgement, threshold, "time" in metrics) if "memory" in metrics else judgement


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


def _by_time(pair: Pair, change: Change, confidence: float, threshold: float) -> Judgement:
    interval = change.interval(confidence)
    if interval is None:
        return Judgement(pair, "inconclusive", "One process gives no interval.", math.exp(change.log))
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


def _in_one_sweep(judgement: Judgement, complete: bool) -> Judgement:
    old, new = pair = judgement.pair
    if judgement.verdict == "gone" and complete:
        return Judgement(pair, "skipped", "The sweep planned nothing to hold against it.")
    # Two peers that disagree are both a `mismatch`, since either may be wrong. That must fail the gate.
    both_marked = old and new and old.status == new.status == "mismatch"
    if both_marked and pair.record.check.against in ("peers", "statistics"):
        return Judgement(pair, "broken", judgement.reason)
    return judgement


def _failure(record: Record) -> str | None:
    return None if record.status == "ok" else f"{record.status}: {record.reason or 'no reason was recorded'}"
