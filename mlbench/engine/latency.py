"""The latency pass: contenders take turns at calls that are timed one at a time.

Every count is drawn beforehand. A turn or a lead-in that ended by the clock would tend to end on a slow call.
"""

import math
import random
import statistics
from collections.abc import Iterator

from mlbench.core.plan import Comparison
from mlbench.engine.run import Run, live
from mlbench.engine.schedule import LONGEST_LEAD_IN
from mlbench.engine.stalls import untimed_seconds
from mlbench.results.latency import CALLS_NEEDED, SHARES, summarise
from mlbench.results.records import Latency
from mlbench.worker.messages import SingleCalls
from mlbench.worker.process.session import Session

# Over all its processes, a case makes calls for USUAL times `measure.seconds`, and between these many.
FEWEST_CALLS, MOST_CALLS, USUAL = 1000, 20_000, 2
# For that it may take LONGEST times `measure.seconds`, and this share of what is left of `timeout`.
LONGEST, SHARE_OF_TIMEOUT = 60, 1 / 3
# Where p99 is out of reach, these are enough for p90.
CALLS_WITHOUT_P99 = 100
LEAD_INS_PER_TURN = 4
# Advice on what to raise leaves this much room for calls that are slower next time.
MARGIN = 1.5
# A percentile is left out where the stopwatch itself is half of it, and remarked on where it is a tenth.
MOSTLY_CLOCK, PARTLY_CLOCK = 2, 10
# A percentile this many times the median is a tail, whose cause matters.
TAIL = 1.25


def lead_in(run: Run) -> int:
    """How many untimed calls start each turn. A tail shows what a median does not, so all get the longest."""
    return math.ceil(LONGEST_LEAD_IN / (run.call_seconds + _beside(run)))


def take_turns(runs: list[Run], comparison: Comparison, order: random.Random) -> None:
    """Time single calls of the contenders' current workers, after their ordinary timing."""
    turns: list[tuple[float, Run, int, int]] = []
    reserve = {}
    for run in live(runs):
        if run.whole_run:
            continue
        assert run.worker is not None
        left = run.worker.seconds_left
        run.latency_quota = run.latency_quota or quota(_cost(run), left, comparison)
        # If calls are slower than planned, the pass gives way: running out of time would lose the case.
        to_come = max(1, comparison.measure.planned_processes - len(run.single_calls))
        reserve[run] = left * (1 - 1 / (2 * to_come))
        run.single_calls.append([])
        own = schedule(run.latency_quota, lead_in(run), _turn_length(run), comparison, order)
        # Equally many turns make shuffled rounds. Fewer are spread evenly among the others'.
        turns += [((index + order.random()) / len(own), run, *turn) for index, turn in enumerate(own)]
    for _, run, untimed, calls in sorted(turns, key=lambda turn: turn[0]):
        with run.attempt():
            if run.worker and run.worker.seconds_left - (untimed + calls) * _call(run) > reserve[run]:
                run.single_calls[-1].append(run.turn(Session.single_calls, untimed, calls))


def quota(cost: float, seconds_left: float, comparison: Comparison) -> int:
    """The timed calls in each process, if each costs so many seconds with its share of the untimed ones."""
    measure = comparison.measure
    if comparison.steps:
        return comparison.steps
    wanted = min(max(FEWEST_CALLS, USUAL * measure.seconds / cost), MOST_CALLS)
    allowed = min(LONGEST * measure.seconds, SHARE_OF_TIMEOUT * seconds_left) / cost
    if allowed < CALLS_NEEDED["p99"]:
        wanted = CALLS_WITHOUT_P99
    return max(1, math.ceil(min(wanted, allowed) / measure.planned_processes))


def schedule(
    calls: int, untimed: int, length: int, comparison: Comparison, order: random.Random
) -> list[tuple[int, int]]:
    """One process's turns, as untimed and timed calls. None of them keeps step with a periodic slow call.

    Their lengths are random. So is the number of calls before the first, since every process would otherwise
    time the same stretch of its life. That varies by the longest period that can reach a percentile.
    """
    measure = comparison.measure
    supported = [
        share for name, share in SHARES.items() if calls * measure.planned_processes >= CALLS_NEEDED[name]
    ]
    skipped = order.randrange(round(1 / (1 - max(supported, default=0))))
    turns = [(skipped, 0)] if skipped else []
    length = min(length, math.ceil(calls / measure.min_slices))
    while calls:
        turns.append((untimed, min(calls, order.randrange(1, 2 * length))))
        calls -= turns[-1][1]
    return turns


def _turn_length(run: Run) -> int:
    """The timed calls of an average turn."""
    if run.case.settings.mode == "train":
        # Weights are restored between turns, and should stray little further than in a slice.
        return max(2, lead_in(run), run.calls_per_slice or 0)
    return LEAD_INS_PER_TURN * lead_in(run)


def _call(run: Run) -> float:
    """The mean seconds of a call, with all that goes with it."""
    return statistics.fmean(run.means) * run.first.batches_per_call + _beside(run)


def _beside(run: Run) -> float:
    """A call's wait, and its reset."""
    return run.wait_seconds + (untimed_seconds(run.slices[-1]) if run.slices else 0.0)


def _cost(run: Run) -> float:
    return _call(run) * (1 + lead_in(run) / _turn_length(run))


def conclude(run: Run, comparison: Comparison) -> Latency | None:
    """The record's `latency`. The notes on it are added to the run's."""
    if run.whole_run:
        run.notes["latency"] = (
            "there are no latency percentiles, since this benchmark is timed as one whole run"
        )
        return None
    processes = [[each for turn in process for each in turn.seconds] for process in run.single_calls]
    if not any(processes):
        run.notes["latency"] = (
            "there are no latency percentiles, since `timeout` left no time to measure them; raise it"
        )
        return None
    turns = [turn for process in run.single_calls for turn in process]
    clock = statistics.median(turn.clock_seconds for turn in turns)
    found = summarise([process for process in processes if process], MOSTLY_CLOCK * clock)
    if lacking := [name for name, needed in CALLS_NEEDED.items() if found.calls < needed]:
        run.notes["latency"] = (
            f"{found.calls} single calls are too few for {' and '.join(lacking)}. p99 needs "
            f"{CALLS_NEEDED['p99']}, so raise {_to_raise(run, comparison)}"
        )
    run.notes.update(_caveats(found, turns, clock, run.first.batches_per_call))
    return found


def _to_raise(run: Run, comparison: Comparison) -> str:
    if comparison.steps:
        enough = math.ceil(CALLS_NEEDED["p99"] / comparison.measure.planned_processes)
        return f"`steps` to {enough}" if enough > comparison.steps else "`timeout`"
    seconds = MARGIN * CALLS_NEEDED["p99"] * _cost(run)
    limits = (
        ("measure.seconds", comparison.measure.seconds, seconds / LONGEST),
        ("timeout", comparison.timeout, seconds / SHARE_OF_TIMEOUT),
    )
    return " and ".join(f"`{key}` to {math.ceil(to)}" for key, now, to in limits if to > now) or "`timeout`"


def _caveats(
    found: Latency, turns: list[SingleCalls], clock: float, batches: int
) -> Iterator[tuple[str, str]]:
    if batches > 1:
        yield "latency_batches", f"the latency is for a whole call of {batches} batches, not for one batch"
    if found.calls >= CALLS_NEEDED["p50"] and (found.p50 is None or found.p50.value < PARTLY_CLOCK * clock):
        yield (
            "latency_clock",
            f"each single call's time includes {clock * 1e9:.0f} ns for reading the clock, and "
            "percentiles under twice that are not shown. With larger inputs this matters less",
        )
    name = "p99" if found.p99 else "p90"
    if found.p50 and (tail := found.p99 or found.p90) and tail.value > TAIL * found.p50.value:
        delays = found.calls * (1 - SHARES[name]) * (tail.value - found.p50.value)
        if sum(turn.interference for turn in turns) >= delays:
            yield (
                "latency_load",
                f"the machine was busy enough to have caused this {name}, so the slow calls may not "
                "be the code's fault. Run it again on a quiet machine",
            )
