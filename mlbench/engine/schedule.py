"""The plan for one process of each contender: how long slices and turns are, and the lead-in of a turn."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from mlbench.core.plan import Comparison
from mlbench.worker.messages import LeadIn

# A slice is at least this many times the cost of the synchronisation that ends it.
SLICE_PER_WAIT = 200
# Later processes keep the first one's calls per slice, unless that makes slices this many times too long.
MOST_LONGER = 3
# `steps` are spread over this many slices at most.
MOST_STEP_SLICES = 25

# A lead-in starts with two steps of this length or more. The first wakes the thread pools, and the second
# shows how far the contender is from its settled pace.
STEP_SECONDS = 0.001
# It lasts this many times what the second step has lost. Caches take the working set back over many calls.
LEAD_IN_PER_LOSS = 80
# TensorFlow, the slowest to settle, needs this long. All get it until so many turns have shown their need.
LONGEST_LEAD_IN, TURNS_TO_KNOW = 0.03, 3
# It may be a single step where, over so many turns, the second was within this share of the slices' pace.
TURNS_TO_BE_SURE, SETTLED = 10, 0.05
# In a short measurement, a lead-in is at most this share of `measure.seconds`.
MOST_LEAD_IN_SHARE = 0.1
# Calls this long get no lead-in: waking and refilling are negligible, and it would double the time.
NO_LEAD_IN_SECONDS = 0.1
# The fewest rounds: A BB A cancels a steady drift. One more shows sooner what a switch costs each contender.
ROUNDS = 2


@dataclass(frozen=True)
class Cost:
    """A contender's seconds per call and per synchronisation."""

    # With what is `untimed`, since that takes as long as any other time.
    call: float
    wait: float = 0.0
    # For each turn that followed a switch: the seconds that the second step lost against the turn's slices.
    losses: Sequence[float] = ()
    # Those of its first process, whose slices were sized from its fastest calls.
    calls_per_slice: int = 1
    # The part of `call` that is `Program.before_call`.
    untimed: float = 0.0

    @property
    def timed(self) -> float:
        return self.call - self.untimed


@dataclass(frozen=True)
class Schedule:
    lead_in: LeadIn
    # The calls in each slice of each round.
    rounds: list[list[int]]

    @property
    def slices(self) -> list[int]:
        return [calls for each in self.rounds for calls in each]


def schedule(costs: Sequence[Cost], comparison: Comparison, seconds: float) -> list[Schedule]:
    """Equally many rounds and slices, of about equal length, that time a contender for `seconds`."""
    measure = comparison.measure
    least = max(measure.slice_seconds, *(max(each.call, SLICE_PER_WAIT * each.wait) for each in costs))

    def wanted(cost: Cost) -> float:
        # Where some calls are slow, a slice of fewer calls would depend more on how many of those it holds.
        return min(max(least, cost.calls_per_slice * cost.call), MOST_LONGER * least)

    length = statistics.fmean(map(wanted, costs))
    count = max(measure.min_slices, round(seconds / length))
    if comparison.steps:
        count = min(comparison.steps, MOST_STEP_SLICES)

    def slices(cost: Cost) -> list[int]:
        if comparison.steps:
            return [len(range(first, comparison.steps, count)) for first in range(count)]
        own = seconds / count * wanted(cost) / length
        return [max(1, round(max(own, SLICE_PER_WAIT * cost.wait) / cost.call))] * count

    leads = [lead_in(each, min(LONGEST_LEAD_IN, MOST_LEAD_IN_SHARE * measure.seconds)) for each in costs]
    # A machine's speed can change within 50 ms, and only short turns cancel that. So a round is one slice,
    # or as long as the average lead-in.
    leading = statistics.fmean(lead.calls * cost.call for lead, cost in zip(leads, costs, strict=True))
    per_round = max(1, leading / length)
    fewest = ROUNDS if all(len(each.losses) >= TURNS_TO_KNOW for each in costs) else ROUNDS + 1
    rounds = min(count, max(fewest, round(count / per_round)))
    return [
        Schedule(lead, [slices(cost)[index::rounds] for index in range(rounds)])
        for lead, cost in zip(leads, costs, strict=True)
    ]


def lead_in(cost: Cost, longest: float = LONGEST_LEAD_IN) -> LeadIn:
    """The untimed calls after a switch. They are counted beforehand, or they would end on slow calls."""
    if cost.call >= NO_LEAD_IN_SECONDS:
        return LeadIn()
    if 2 * cost.call > longest:
        return LeadIn(1)
    step = max(1, round(STEP_SECONDS / cost.call))
    if len(cost.losses) < TURNS_TO_KNOW:
        return LeadIn(max(2 * step, round(longest / cost.call)), step)
    loss = statistics.median(cost.losses)
    settled = len(cost.losses) >= TURNS_TO_BE_SURE and abs(loss) <= SETTLED * step * cost.call
    seconds = min(longest, LEAD_IN_PER_LOSS * loss)
    return LeadIn(max(step if settled else 2 * step, round(seconds / cost.call)), step)
