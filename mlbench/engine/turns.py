"""Timing one process of each contender: they take turns, while the others are suspended."""

import math
import random
import statistics
import time

from mlbench.core.plan import Comparison
from mlbench.engine import stalls
from mlbench.engine.load_notes import BUSY
from mlbench.engine.run import Run, live
from mlbench.engine.schedule import STEP_SECONDS, TURNS_TO_KNOW, Cost, Schedule, lead_in, schedule
from mlbench.worker.messages import LeadIn, Slice, WarmedUp
from mlbench.worker.process.session import Session

WARM_UP_WINDOWS_PER_SLICE = 4
SLICES_PER_LONE_TURN = 8
# Timing is done again if calls were this many times faster than their slices were sized for.
MISJUDGED = 3
# A page fault costs a microsecond or more, so this many are about a tenth of the time.
MANY_FAULTS_PER_SECOND = 100_000
# Where each call is timed by itself, the stopwatch gets a note from this share of the time on.
STOPWATCH_SHARE = 0.02
# A longer reset lets the CPU and its caches go cold, which matters to a shorter call.
COOLING_SECONDS = 0.001


def take_turns(runs: list[Run], comparison: Comparison, order: random.Random, seconds: float) -> None:
    """Warm up the current workers, and time each for about `seconds`. Each gains one list of samples."""
    # Those whose pace is known warm up just before their first turn, which saves its lead-in.
    cold = {run for run in runs if run.samples}
    new = [run for run in order.sample(runs, len(runs)) if run not in cold]
    resets: dict[Run, float] = {}
    for run in new:
        with run.attempt():
            resets[run] = _warm_up(run, comparison).untimed
    _try_switching({run: cost(run, resets[run]) for run in live(new)}, comparison, seconds)
    sized = {run: cost(run, resets.get(run, 0.0)) for run in live(runs)}
    Rounds(sized, cold, comparison, seconds).run(order)
    # If the warm-up was disturbed, the slices were sized from too long a call and are too short. Time again.
    length = comparison.measure.slice_seconds
    misjudged = (_latest(each).call < min(sized[each].call / MISJUDGED, length) for each in live(runs))
    if not comparison.steps and any(misjudged):
        sized = {run: _latest(run) for run in live(runs)}
        for run in sized:
            run.samples.pop()
            run.slices.pop()
        Rounds(sized, set(), comparison, seconds).run(order)
    for run in live(runs):
        with run.attempt():
            run.call_seconds = _call_seconds(run)
            if not comparison.steps:
                _look_for_pauses(run, comparison)
            _note_stopwatch(run)
            finished = run.turn(Session.finish)
            run.memory_growth_bytes = run.memory_growth_bytes or finished.growth
            if finished.faults_per_second > MANY_FAULTS_PER_SECOND:
                run.notes["pages"] = (
                    "each call gets fresh memory from the operating system, and these page faults may be "
                    "much of its time. Another allocator, such as tcmalloc, may avoid them"
                )


def cost(run: Run, reset: float = 0.0) -> Cost:
    """As its earlier processes showed it, or else its warm-up, in which a call had an untimed `reset`."""
    if not run.samples:
        return _cost(run, run.call_seconds, reset)
    call = run.median.value * run.first.batches_per_call
    return _cost(run, call, stalls.untimed_seconds(run.slices[-1]), run.calls_per_slice or 1)


def _latest(run: Run) -> Cost:
    return _cost(run, _call_seconds(run), stalls.untimed_seconds(run.slices[-1]))


def _cost(run: Run, call: float, reset: float, calls_per_slice: int = 1) -> Cost:
    # Where each call is waited for, a longer slice hides nothing.
    return Cost(call + reset, 0.0 if reset else run.wait_seconds, run.losses, calls_per_slice, reset)


def _note_stopwatch(run: Run) -> None:
    reset = stalls.untimed_seconds(run.slices[-1])
    if reset > COOLING_SECONDS > run.call_seconds:
        run.notes["stopwatch"] = (
            f"each call is timed by itself, after a `reset` that takes {reset * 1000:.0f} ms. The CPU's "
            "caches may go cold meanwhile, which can add tens of microseconds. With larger inputs this "
            "matters less"
        )
    elif reset and run.wait_seconds > STOPWATCH_SHARE * run.call_seconds:
        run.notes["stopwatch"] = (
            "each call is timed by itself, so as to leave out its `reset`. Reading the clock adds "
            f"{run.wait_seconds * 1e9:.0f} ns or more to each. With larger inputs this matters less"
        )


class Rounds:
    """In a round each contender has the same number of slices, which are paired by position."""

    def __init__(
        self, costs: dict[Run, Cost], cold: set[Run], comparison: Comparison, seconds: float
    ) -> None:
        self.costs, self.cold, self.comparison = costs, cold, comparison
        planned = schedule(list(costs.values()), comparison, seconds) if costs else []
        self.schedules: dict[Run, Schedule] = dict(zip(costs, planned, strict=True))
        # On a busy machine a whole schedule would take longer than this.
        self.budget = math.inf if comparison.steps else seconds
        self.spent = dict.fromkeys(costs, 0.0)

    def run(self, order: random.Random) -> None:
        runs = list(self.schedules)
        for run, plan in self.schedules.items():
            if not run.samples:
                run.calls_per_slice = plan.slices[0]
            run.samples.append([])
            run.slices.append([])
        if len(runs) == 1:
            with runs[0].attempt():
                self._alone(runs[0])
            return
        # The last of a round goes on into the next, which saves a switch. Two contenders go A BB AA B.
        index, ahead, more = 0, None, bool(runs)
        while more:
            due = [run for run in order.sample(runs, len(runs)) if run is not ahead and not run.failure]
            more, ahead = self._has_round(index + 1), None
            for run in due:
                goes_on = more and run is due[-1]
                with run.attempt():
                    rounds = self.schedules[run].rounds[index : index + 1 + goes_on]
                    self._turn(run, [calls for each in rounds for calls in each])
                ahead = run if goes_on else None
            index += 1

    def _has_round(self, index: int) -> bool:
        """It is decided a round ahead, so the time that is spent by then is projected."""
        going = live(list(self.schedules))
        if not going or index >= len(self.schedules[going[0]].rounds):
            return False
        before = sum(map(len, self.schedules[going[0]].rounds[:index]))
        if before < self.comparison.measure.min_slices:
            return True
        return any(self.spent[run] * before < self.budget * max(1, len(run.slices[-1])) for run in going)

    def _turn(self, run: Run, slices: list[int]) -> None:
        switched = run not in self.cold
        lead = self.schedules[run].lead_in if switched else self._after_warm_up(run)
        # The user's code is checked often, at some cost to its pace. mlbench's own needs little of that.
        taken = run.turn(Session.time, lead, slices, run.runs_users_code)
        self._keep(run, taken)
        if switched:
            _keep_loss(run, lead, taken)

    def _alone(self, run: Run) -> None:
        """With no rival, all the slices are one turn."""
        if run in self.cold:
            _warm_up(run, self.comparison, self.costs[run].timed)
        least, slices = self.comparison.measure.min_slices, self.schedules[run].slices
        self._keep(run, run.turn(Session.time, _short(self.costs[run]), slices, True, self.budget, least))

    def _after_warm_up(self, run: Run) -> LeadIn:
        """Warm it up, which counts towards the lead-in."""
        self.cold.remove(run)
        lead, made = self.schedules[run].lead_in, _warm_up(run, self.comparison, self.costs[run].timed).calls
        return LeadIn(max(_short(self.costs[run]).calls, lead.calls - made), lead.step)

    def _keep(self, run: Run, taken: list[Slice]) -> None:
        run.samples[-1] += [each.seconds / each.calls / run.first.batches_per_call for each in taken]
        run.slices[-1] += taken
        self.spent[run] += sum(each.seconds + each.untimed * each.calls for each in taken)


def _try_switching(costs: dict[Run, Cost], comparison: Comparison, seconds: float) -> None:
    """Turns that are no samples, and show the lead-in that each needs.

    Until that is known the lead-ins are long, and so are the rounds, which then cancel little noise.
    """
    if len(costs) < 2 or comparison.steps:
        return
    plans = schedule(list(costs.values()), comparison, seconds)
    # Calls that are too long to show a loss make long rounds anyway.
    if not all(_shows_loss(plan.lead_in) for plan in plans):
        return
    for run, plan in TURNS_TO_KNOW * list(zip(costs, plans, strict=True)):
        if not run.failure:
            with run.attempt():
                taken = run.turn(Session.time, plan.lead_in, plan.slices[:1], run.runs_users_code)
                _keep_loss(run, plan.lead_in, taken)


def _shows_loss(lead: LeadIn) -> bool:
    return lead.calls >= 2 * lead.step


def _keep_loss(run: Run, lead: LeadIn, taken: list[Slice]) -> None:
    """What the second step of a turn that followed a switch lost against the turn's slices."""
    if _shows_loss(lead):
        second, _ = taken[0].lead_in[1]
        pace = statistics.median(each.seconds / each.calls for each in taken)
        run.losses.append(second - lead.step * pace)


def _short(cost: Cost) -> LeadIn:
    """The lead-in of a turn that follows no other contender's."""
    return lead_in(cost, 2 * STEP_SECONDS)


def _look_for_pauses(run: Run, comparison: Comparison) -> None:
    """Further slices, alone. They count towards its mean, and are no samples."""
    assert run.worker is not None
    measure, slices = comparison.measure, run.slices[-1]
    end = time.monotonic() + run.worker.seconds_left / (2 * measure.planned_processes)
    reset = stalls.untimed_seconds(slices)
    calls, lead = slices[0].calls, _short(Cost(run.call_seconds + reset))

    def seconds_left() -> float:
        found = stalls.pauses(slices)
        return measure.seconds - found.total - found.calls * reset

    def go_on(count: int) -> None:
        slices.extend(run.turn(Session.time, lead, [calls] * min(count, SLICES_PER_LONE_TURN)))

    # Sharing the time among fresh processes must not hide a pause that one loop of that length would meet.
    if run.runs_users_code and len(run.slices) == 1:
        while (left := seconds_left()) > 0 and time.monotonic() < end:
            go_on(math.ceil(left / (calls * (run.call_seconds + reset))))
    made = stalls.pauses(slices).calls
    while time.monotonic() < end:
        lacking = stalls.calls_needed(run.slices, made) - stalls.pauses(slices).calls
        if lacking < 1:
            break
        if count := lacking // (lead.calls + calls):
            go_on(count)
        else:
            leading = min(lead.calls, lacking - 1)
            slices.extend(run.turn(Session.time, LeadIn(leading, lead.step), [lacking - leading]))


def _call_seconds(run: Run) -> float:
    """The seconds of a call in the latest slices."""
    return statistics.median(run.samples[-1]) * run.first.batches_per_call


def _warm_up(run: Run, comparison: Comparison, pace: float = 0.0) -> WarmedUp:
    """`pace` is the seconds of a call in earlier processes."""
    measure = comparison.measure
    window = measure.slice_seconds / WARM_UP_WINDOWS_PER_SLICE
    # A pace from a busy machine would be reached too soon.
    settled = pace if min(run.disturbances, default=0.0) < BUSY else 0.0
    answer = run.turn(Session.warm_up, window, measure.warmup_seconds, settled)
    run.call_seconds, run.wait_seconds = answer.call_seconds, answer.wait_seconds
    return answer
