"""Timing one process of each contender: short slices in shuffled order, while the others are suspended."""

import math
import random
from dataclasses import dataclass

from mlbench.cases import Comparison
from mlbench.running.comparison.contender import Contender, running

# A slice is at least this many times the cost of the synchronisation that ends it.
SLICE_PER_WAIT = 200
# Untimed calls at the start of a turn last this long, or one call. They wake thread pools and refill caches.
LEAD_IN_SECONDS = 0.002
# Beside a call this long, waking and refilling do not show, and a lead-in would double the sweep's time.
NO_LEAD_IN_SECONDS = 0.1
# `steps` are spread over this many slices at most.
MOST_STEP_SLICES = 25
WARM_UP_WINDOWS_PER_SLICE = 4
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
    contenders = running(contenders)
    if not contenders:
        return
    schedules = schedule([(c.call_seconds, c.wait_seconds) for c in contenders], comparison)
    turns = list(zip(contenders, schedules, strict=True))
    for contender, its_schedule in turns:
        contender.samples.append([])
        contender.facts.setdefault("calls_per_slice", its_schedule.calls[0])
    # With no rival, and no weights to restore, nothing comes between two slices.
    undisturbed = len(contenders) == 1 and contenders[0].case.settings.mode != "train"
    measure, spent = comparison.measure, {id(contender): 0.0 for contender in contenders}
    for index in range(len(schedules[0].calls)):
        # The schedule goes by the best calls of the warm-up, which a busy machine does not keep up.
        least = min((spent[id(contender)] for contender in running(contenders)), default=math.inf)
        if (
            not comparison.steps
            and index >= measure.min_slices
            and least >= measure.seconds / measure.processes
        ):
            break
        order.shuffle(turns)
        for contender, its_schedule in turns:
            if contender.failure is None:
                with contender.attempt():
                    calls = its_schedule.calls[index]
                    lead_in = 0 if undisturbed and index else its_schedule.lead_in
                    seconds = contender.turn("time", stay_awake=undisturbed, lead_in=lead_in, calls=calls)
                    spent[id(contender)] += seconds
                    contender.samples[-1].append(seconds / calls / contender.facts["batches_per_call"])
    for contender in running(contenders):
        with contender.attempt():
            if contender.turn("finish")["faults_per_second"] > MANY_FAULTS_PER_SECOND:
                contender.notes["pages"] = (
                    "each call gets fresh memory from the kernel, which may be much of this time; "
                    "another allocator, such as tcmalloc, may change it"
                )


def schedule(costs: list[tuple[float, float]], comparison: Comparison) -> list[Schedule]:
    """Equally many slices of about equal length, given each one's seconds per call and per wait."""
    measure = comparison.measure
    budget = measure.seconds / measure.processes
    slowest = max(call for call, _ in costs)
    length = max(measure.slice_seconds, slowest, SLICE_PER_WAIT * max(wait for _, wait in costs))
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
