"""The regression gate: a verdict on each case, and one on the whole."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from mlbench.results import changes, pairing
from mlbench.results.archive import Archive
from mlbench.results.changes import Change
from mlbench.results.pairing import Pair
from mlbench.results.records import Record

DEFAULT_THRESHOLD = 0.05
# The chance that all of a gate's intervals contain their true change (Bonferroni).
CONFIDENCE = 0.95
# exp() overflows a little above this. With two processes and many cases, a bound can be that large.
LARGEST_LOG = 700.0

# The worst first.
Verdict = Literal["broken", "gone", "slower", "inconclusive", "faster", "same", "fixed", "added", "skipped"]
REGRESSIONS = ("broken", "gone", "slower")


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
    warnings: tuple[str, ...]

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
        inconclusive = (each for each in self.judgements if each.verdict == "inconclusive")
        return [each for each in inconclusive if each.high is None or each.high > 1 + self.threshold]

    @property
    def outcome(self) -> Outcome:
        if not self.counts["matched"]:
            return Outcome.REFUSED
        if any(verdict in REGRESSIONS for verdict in self.verdicts):
            return Outcome.REGRESSED
        if not self.judged:
            return Outcome.REFUSED
        if self.strict and (self.doubtful or self.incomplete):
            return Outcome.UNDECIDED
        return Outcome.PASSED


def within(archive: Archive, key: str, threshold: float = DEFAULT_THRESHOLD, strict: bool = False) -> Gate:
    """Judge contenders that were timed together and differ only in `key`."""
    pairs = pairing.by_key(archive.records, key)
    warnings = tuple(_gaps(archive))
    judged = _judge(pairs, changes.together, threshold)
    judgements = tuple(_in_one_sweep(judgement, complete=not warnings) for judgement in judged)
    return Gate(judgements, threshold, strict, key, bool(warnings), None, warnings)


def across(old: Archive, new: Archive, threshold: float = DEFAULT_THRESHOLD, strict: bool = False) -> Gate:
    """Judge the cases of one archive against the same cases in an earlier one."""
    pairs = pairing.by_id(old.records, new.records)
    timed = [pair.timed for pair in pairs if pair.timed]
    drifts = [moved for pair in timed if (moved := changes.drift(*pair)) is not None]
    gaps = [*_gaps(old), *_gaps(new)]
    warnings = [*gaps, *_hardware(old.environment, new.environment, timed), *_conditions(timed)]
    if len(drifts) < len(timed):
        warnings.append(
            f"No probe time for {len(timed) - len(drifts)} of the cases, so a drift of "
            f"{changes.UNMEASURED_DRIFT:.0%} either way is assumed for them."
        )
    drift = math.exp(statistics.median(drifts)) if drifts else None
    judgements = tuple(_judge(pairs, changes.apart, threshold))
    return Gate(judgements, threshold, strict, None, bool(gaps), drift, tuple(warnings))


def _judge(
    pairs: list[Pair], measure: Callable[[Record, Record], Change | None], threshold: float
) -> Iterator[Judgement]:
    measured = [measure(*pair.timed) if pair.timed else None for pair in pairs]
    tests = sum(change is not None and change.standard_error is not None for change in measured)
    confidence = 1 - (1 - CONFIDENCE) / max(tests, 1)
    for pair, change in zip(pairs, measured, strict=True):
        yield _by_time(pair, change, confidence, threshold) if change else _by_status(pair)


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


def _gaps(archive: Archive) -> Iterator[str]:
    yield from (f"{archive.path}: {problem}" for problem in archive.problems)
    if archive.missing:
        yield f"{archive.path} has no record for {archive.missing} of its planned cases."


def _hardware(
    old: Mapping[str, Any], new: Mapping[str, Any], timed: list[tuple[Record, Record]]
) -> Iterator[str]:
    def facts(environment: Mapping[str, Any]) -> dict[str, Any]:
        cpu = environment.get("cpu") or {}
        gpus = ", ".join(str(gpu.get("name")) for gpu in environment.get("gpus") or ())
        return {"CPU": cpu.get("model"), "usable CPUs": cpu.get("usable"), "GPUs": gpus or "none"}

    before, after = facts(old), facts(new)
    differences = [
        f"{name}: {before[name] or 'unknown'}, then {after[name] or 'unknown'}"
        for name in before
        if before[name] != after[name]
    ]
    # A launcher may have run the cases on other machines than the one that wrote the archive.
    moves = dict.fromkeys((a.hardware, b.hardware) for a, b in timed if a.hardware and b.hardware)
    differences = differences or [f"{first}, then {second}" for first, second in moves if first != second]
    if differences:
        yield f"The hardware differs ({'; '.join(differences)}), so a change need not be the software's."


def _conditions(timed: list[tuple[Record, Record]]) -> Iterator[str]:
    """An id covers only the requested settings, so cases with the same id may have run differently."""
    settings: set[str] = set()
    inputs = 0
    for old, new in timed:
        settings |= {key for key, value in old.settings.items() if new.settings.get(key, value) != value}
        inputs += any(new.checksums.get(name, digest) != digest for name, digest in old.checksums.items())
    if settings:
        yield f"These settings were read back differently in the two runs: {', '.join(sorted(settings))}."
    if inputs:
        yield f"The inputs of {inputs} of the cases differ between the two runs."
