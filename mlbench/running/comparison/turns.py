"""Timing one process of each contender: short slices in shuffled order, while the others are suspended."""

import math
import random
import statistics
from dataclasses import dataclass
from typing import Any

from mlbench.cases import Comparison
from mlbench.running.comparison.contender import Contender, running

# A slice is at least this many times the cost of the synchronisation that ends it.
SLICE_PER_WAIT = 200
# Untimed calls at the start of a turn last this long, or one call. They wake thread pools and refill caches.
LEAD_IN_SECONDS = 0.002
# Beside a call this long, waking and refilling do not show, and a lead-in would double the sweep's time.
NO_LEAD_IN_SECONDS = 0.1
# A slice has this many calls to show for its lead-in, as long as that leaves enough rounds.
CALLS_PER_LEAD_IN, ENOUGH_ROUNDS = 3, 12
# `steps` are spread over this many slices at most.
MOST_STEP_SLICES = 25
WARM_UP_WINDOWS_PER_SLICE = 4
# Timing is done again if calls were this many times faster than in the warm-up.
MISJUDGED = 3
# A page fault costs a microsecond or more, so this many are about a tenth of the time.
MANY_FAULTS_PER_SECOND = 100_000


@dataclass(frozen=True)
class Schedule:
    """The calls in each of a contender's slices."""

    lead_in: int
    calls: list[int]


def take_turns(contenders: list[Contender], comparison: Comparison, order: random.Random) -> None:
    """Warm up and time the contenders' current workers. Each gains one list of samples."""
    for contender in order.sample(contenders, len(contenders)):
        with contender.attempt():
            _warm_up(contender, comparison)
    _time(running(contenders), comparison, order)
    # A disturbance that lasted through a warm-up leaves slices too short to trust. That timing is replaced.
    length = comparison.measure.slice_seconds
    misjudged = (_pace(c) < min(c.call_seconds / MISJUDGED, length) for c in running(contenders))
    if not comparison.steps and any(misjudged):
        for contender in running(contenders):
            contender.call_seconds = _pace(contender)
            contender.samples.pop()
        _time(running(contenders), comparison, order)
    for contender in running(contenders):
        with contender.attempt():
            if contender.turn("finish")["faults_per_second"] > MANY_FAULTS_PER_SECOND:
                contender.notes["pages"] = (
                    "each call gets fresh memory from the kernel, which may be much of this time; "
                    "another allocator, such as tcmalloc, may change it"
                )


def _pace(contender: Contender) -> float:
    """The seconds of a call in the latest slices."""
    return statistics.median(contender.samples[-1]) * contender.facts["batches_per_call"]


def _time(contenders: list[Contender], comparison: Comparison, order: random.Random) -> None:
    if not contenders:
        return
    schedules = schedule([(c.call_seconds, c.wait_seconds) for c in contenders], comparison)
    turns = list(zip(contenders, schedules, strict=True))
    for contender, its in turns:
        if not contender.samples:
            contender.facts["calls_per_slice"] = its.calls[0]
        contender.samples.append([])
    if len(turns) > 1 or contenders[0].case.settings.mode == "train":
        _rounds(turns, comparison, order)
        return
    # With no rival, and no weights to restore, nothing need come between two slices.
    ((contender, its),) = turns
    with contender.attempt():
        _turn(
            contender, its.lead_in, its.calls, budget=_budget(comparison), least=comparison.measure.min_slices
        )


def _rounds(turns: list[tuple[Contender, Schedule]], comparison: Comparison, order: random.Random) -> None:
    spent = dict.fromkeys(range(len(turns)), 0.0)
    for index in range(len(turns[0][1].calls)):
        live = [number for number in spent if turns[number][0].failure is None]
        if index >= comparison.measure.min_slices and all(spent[n] >= _budget(comparison) for n in live):
            break
        for number in order.sample(live, len(live)):
            contender, its = turns[number]
            with contender.attempt():
                spent[number] += _turn(contender, its.lead_in, its.calls[index : index + 1])


def _turn(contender: Contender, lead_in: int, slices: list[int], **request: Any) -> float:
    """Keeps the samples, and returns the seconds that were timed."""
    taken = contender.turn("time", lead_in=lead_in, slices=slices, **request)
    batches = contender.facts["batches_per_call"]
    contender.samples[-1] += [
        seconds / calls / batches for seconds, calls in zip(taken, slices, strict=False)
    ]
    return sum(taken)


def _budget(comparison: Comparison) -> float:
    """A schedule goes by the best calls of the warm-up, so a busy machine would overrun this."""
    return math.inf if comparison.steps else comparison.measure.seconds / comparison.measure.processes


def schedule(costs: list[tuple[float, float]], comparison: Comparison) -> list[Schedule]:
    """Equally many slices of about equal length, given each one's seconds per call and per wait."""
    measure = comparison.measure
    budget = measure.seconds / measure.processes
    slowest = max(call for call, _ in costs)
    worthwhile = min(CALLS_PER_LEAD_IN * slowest, budget / ENOUGH_ROUNDS)
    length = max(measure.slice_seconds, slowest, worthwhile, SLICE_PER_WAIT * max(wait for _, wait in costs))
    rounds = max(measure.min_slices, round(budget / length))

    def calls(call: float, wait: float) -> list[int]:
        if comparison.steps:
            slices = min(comparison.steps, MOST_STEP_SLICES)
            return [len(range(first, comparison.steps, slices)) for first in range(slices)]
        return [max(1, round(max(budget / rounds, SLICE_PER_WAIT * wait) / call))] * rounds

    return [
        Schedule(max(1, round(LEAD_IN_SECONDS / call)) if call < NO_LEAD_IN_SECONDS else 0, calls(call, wait))
        for call, wait in costs
    ]


def _warm_up(contender: Contender, comparison: Comparison) -> None:
    measure = comparison.measure
    window = measure.slice_seconds / WARM_UP_WINDOWS_PER_SLICE
    answer = contender.turn("warm_up", window=window, limit=measure.warmup_seconds)
    contender.call_seconds, contender.wait_seconds = answer["seconds"], answer["wait_seconds"]
