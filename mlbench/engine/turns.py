"""Timing one process of each contender: short slices in shuffled order, while the others are suspended."""

import math
import random
import statistics
import time
from dataclasses import dataclass

from mlbench.core.plan import Comparison
from mlbench.engine import stalls
from mlbench.engine.run import Run, live
from mlbench.worker.process.session import Session

# A slice is at least this many times the cost of the synchronisation that ends it.
SLICE_PER_WAIT = 200
# Untimed calls at the start of a turn last this long, or one call. They wake thread pools and refill caches.
LEAD_IN_SECONDS = 0.002
# Calls this long get no lead-in: waking and refilling are negligible, and it would double the time.
NO_LEAD_IN_SECONDS = 0.1
# So that lead-ins do not take most of the time, a slice has this many calls, if that leaves enough rounds.
CALLS_PER_LEAD_IN, ENOUGH_ROUNDS = 3, 12
# `steps` are spread over this many slices at most.
MOST_STEP_SLICES = 25
WARM_UP_WINDOWS_PER_SLICE = 4
SLICES_PER_LONE_TURN = 8
# Timing is done again if calls were this many times faster than in the warm-up.
MISJUDGED = 3
# A page fault costs a microsecond or more, so this many are about a tenth of the time.
MANY_FAULTS_PER_SECOND = 100_000


@dataclass(frozen=True)
class Schedule:
    """The calls in each of a contender's slices."""

    lead_in: int
    calls: list[int]


def take_turns(runs: list[Run], comparison: Comparison, order: random.Random) -> None:
    """Warm up and time the contenders' current workers. Each gains one list of samples."""
    for run in order.sample(runs, len(runs)):
        with run.attempt():
            _warm_up(run, comparison)
    _time(live(runs), comparison, order)
    # If the warm-up was disturbed, the slices were sized from too long a call and are too short. Time again.
    length = comparison.measure.slice_seconds
    misjudged = (_call_seconds(each) < min(each.call_seconds / MISJUDGED, length) for each in live(runs))
    if not comparison.steps and any(misjudged):
        for run in live(runs):
            run.call_seconds = _call_seconds(run)
            run.samples.pop()
            run.slices.pop()
        _time(live(runs), comparison, order)
    for run in live(runs):
        with run.attempt():
            if not comparison.steps:
                _look_for_pauses(run, comparison)
            finished = run.turn(Session.finish)
            run.memory_growth_bytes = run.memory_growth_bytes or finished.growth
            if finished.faults_per_second > MANY_FAULTS_PER_SECOND:
                run.notes["pages"] = (
                    "each call gets fresh memory from the kernel, which may be much of this time; "
                    "another allocator, such as tcmalloc, may change it"
                )


def _look_for_pauses(run: Run, comparison: Comparison) -> None:
    """Further slices, alone. They count towards its mean, and are no samples."""
    assert run.worker is not None
    measure, slices = comparison.measure, run.slices[-1]
    end = time.monotonic() + run.worker.seconds_left / (2 * measure.processes)
    calls, lead_in = slices[0].calls, slices[0].lead_in

    def go_on(count: int) -> None:
        # Weights are restored between turns.
        count = 1 if run.case.settings.mode == "train" else min(count, SLICES_PER_LONE_TURN)
        slices.extend(run.turn(Session.time, lead_in, [calls] * count))

    # Sharing the time among fresh processes must not hide a pause that one loop of that length would meet.
    if run.runs_users_code and len(run.slices) == 1:
        while (left := measure.seconds - stalls.pauses(slices).total) > 0 and time.monotonic() < end:
            go_on(math.ceil(left / (calls * _call_seconds(run))))
    made = stalls.pauses(slices).calls
    while time.monotonic() < end:
        lacking = stalls.calls_needed(run.slices, made) - stalls.pauses(slices).calls
        if lacking < 1:
            break
        if count := lacking // (lead_in + calls):
            go_on(count)
        else:
            leading = min(lead_in, lacking - 1)
            slices.extend(run.turn(Session.time, leading, [lacking - leading]))


def _call_seconds(run: Run) -> float:
    """The seconds of a call in the latest slices."""
    return statistics.median(run.samples[-1]) * run.first.batches_per_call


def _time(runs: list[Run], comparison: Comparison, order: random.Random) -> None:
    if not runs:
        return
    schedules = schedule([(each.call_seconds, each.wait_seconds) for each in runs], comparison)
    turns = list(zip(runs, schedules, strict=True))
    for run, plan in turns:
        if not run.samples:
            run.calls_per_slice = plan.calls[0]
        run.samples.append([])
        run.slices.append([])
    if len(turns) > 1 or runs[0].case.settings.mode == "train":
        _rounds(turns, comparison, order)
        return
    # A lone contender with no weights to restore runs all its slices in one turn.
    ((run, plan),) = turns
    with run.attempt():
        _turn(run, plan.lead_in, plan.calls, budget=_budget(comparison), least=comparison.measure.min_slices)


def _rounds(turns: list[tuple[Run, Schedule]], comparison: Comparison, order: random.Random) -> None:
    spent = dict.fromkeys(range(len(turns)), 0.0)
    for index in range(len(turns[0][1].calls)):
        going = [number for number in spent if turns[number][0].failure is None]
        if index >= comparison.measure.min_slices and all(spent[n] >= _budget(comparison) for n in going):
            break
        for number in order.sample(going, len(going)):
            run, plan = turns[number]
            with run.attempt():
                spent[number] += _turn(run, plan.lead_in, plan.calls[index : index + 1])


def _turn(run: Run, lead_in: int, slices: list[int], budget: float = math.inf, least: int = 1) -> float:
    """Keeps the samples, and returns the seconds that were timed."""
    taken = run.turn(Session.time, lead_in, slices, budget, least)
    batches = run.first.batches_per_call
    run.samples[-1] += [each.seconds / each.calls / batches for each in taken]
    run.slices[-1] += taken
    return sum(each.seconds for each in taken)


def _budget(comparison: Comparison) -> float:
    """The most seconds to time in one process. On a busy machine a whole schedule would take longer."""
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


def _warm_up(run: Run, comparison: Comparison) -> None:
    measure = comparison.measure
    window = measure.slice_seconds / WARM_UP_WINDOWS_PER_SLICE
    answer = run.turn(Session.warm_up, window, measure.warmup_seconds)
    run.call_seconds, run.wait_seconds = answer.call_seconds, answer.wait_seconds
