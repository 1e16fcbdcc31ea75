"""Running a comparison's contenders through one fresh process after another."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mlbench.core.plan import Comparison
from mlbench.engine import latency, stalls
from mlbench.engine.budget import Budget
from mlbench.engine.checks import check
from mlbench.engine.draws import Draws
from mlbench.engine.fragility import Fragility
from mlbench.engine.host import load, machine, probe
from mlbench.engine.racing import Entry, Race
from mlbench.engine.rechecks import Rechecks
from mlbench.engine.run import Run, live
from mlbench.engine.turns import take_turns
from mlbench.results import statistics
from mlbench.worker import OutOfMemory
from mlbench.worker.messages import LeadIn
from mlbench.worker.process.session import Session

# A safety factor on the memory and the time that the next process is expected to need.
HEADROOM = 1.5
# A first call that takes this many times as long as a later one is mostly tracing and compiling.
COMPILING = 5
# A worker with less memory of its own than this is not waited for when it ends.
LIGHT_BYTES = 256 << 20
# Measuring energy takes seconds, so it is skipped where `measure.seconds` is below this.
ENERGY_FROM_SECONDS = 1.0

# Says from the ratios to the baseline whether enough processes have run.
StopRule = Callable[[list[statistics.Estimate]], bool]


class DoNotFit(Exception):
    """The contenders do not fit in memory together."""


@dataclass
class Replicates:
    comparison: Comparison
    runs: list[Run]
    # All are alive together and take turns; otherwise whole processes alternate.
    interleaved: bool
    # With one, processes are added until it says so, a case has failed, or `measure.max_processes` have run.
    stop: StopRule | None = None
    # With one, they are added until all have retired, or `measure.max_processes` have run.
    race: Race | None = None
    probe_seconds: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        drawn = Draws()
        self._rechecks = Rechecks(self.comparison, self.runs, drawn)
        self._fragility = Fragility(self.comparison, self.runs, drawn)
        self._entered: list[Entry] = []
        self._checks_fully = not (self.race and self.race.is_screening)
        self._budget = Budget(self.comparison, sliced=not any(run.whole_run for run in self.runs))

    def run(self) -> Iterator[float]:
        """Yields the share of the work that is done after each process but the last.

        Raises DoNotFit if they should be run again, not interleaved.
        """
        order, budget = random.Random(), self._budget
        # No server may still be importing when timing starts.
        for run in live(self.runs):
            with run.attempt():
                _wait_for_imports(run)
        while going := self._going():
            first, seconds, start = not budget.done, budget.seconds, time.monotonic()
            going = going if first and self.race else order.sample(going, len(going))
            # A layout can move a time by 10%. Where contenders allocate alike, a shared one cancels.
            heap_seed = order.getrandbits(32)
            for run in going:
                run.heap_seed = heap_seed
            for group in [going] if self.interleaved else [[run] for run in going]:
                self._one_process(group, order, seconds, first)
            timed = sum(map(_spent, live(going))) / max(1, len(live(going)))
            budget.spend(timed, (time.monotonic() - start) / len(going) - timed)
            _each(self.runs, _note_stalls)
            if first:
                check(self.runs, self.comparison.standard)
            if self._checks_fully:
                self._rechecks.judge(first)
                if first:
                    self._fragility.judge()
            if not self._going() or self._enough():
                return
            yield budget.share_done

    def _going(self) -> list[Run]:
        return [run for run in live(self.runs) if not run.retired]

    def _one_process(self, group: list[Run], order: random.Random, seconds: float, first: bool) -> None:
        try:
            for batch in self._batches(group, first):
                beside = [each for each in group if each.worker]
                if first and self.race and self.race.is_screening:
                    self._enter(batch[0], beside, self.race)
                else:
                    self._prepare(batch, beside)
            group[0].pool.reap()
            rechecked = group if self._checks_fully else []
            _each(rechecked, self._rechecks.before_timing)
            sliced = [each for each in live(group) if not each.whole_run]
            with _metered(sliced):
                take_turns(sliced, self.comparison, order, seconds)
            if self.comparison.latency:
                latency.take_turns(live(group), self.comparison, order)
            if len(self.probe_seconds) == self._budget.done:
                self.probe_seconds.append(probe.seconds())
            if first:
                _each(group, self._device_costs)
            _each(rechecked, self._rechecks.after_timing)
            if len(group) > 1 and any(isinstance(each.failure, OutOfMemory) for each in group):
                raise DoNotFit
            if first:
                _each(rechecked, self._fragility.try_on)
        finally:
            for run in group:
                if run.worker:
                    run.worker.kill()
            for run in group:
                run.close(wait=not _is_light(run))

    def _batches(self, group: list[Run], first: bool) -> list[list[Run]]:
        """The groups that may prepare at the same time.

        Each prepares alone while its first call is timed, and on an accelerator, whose libraries pick kernels
        by timing them. So does one that mostly computes: spinning thread pools can slow each other 100-fold.
        """
        apart = first or any(each.case.settings.device != "cpu" or not _compiles(each) for each in group)
        if apart or HEADROOM * sum(each.first.inspection.footprint for each in group) > machine.free_memory():
            return [[run] for run in group]
        width = machine.default_threads()
        return [group[start : start + width] for start in range(0, len(group), width)]

    def _enter(self, run: Run, beside: list[Run], race: Race) -> None:
        with run.pool.deadline.at(race.entry_deadline(self._entered)):
            with run.attempt():
                run.pool.deadline.check()
                if run.stage:
                    run.stage()
                    _wait_for_imports(run)
            start = time.monotonic()
            if not run.failure:
                self._prepare([run], beside)
            seconds = time.monotonic() - start
            _each([run], lambda run: self._entered.append(Entry(seconds, _later_call(run))))

    def _prepare(self, batch: list[Run], beside: list[Run]) -> None:
        if (
            beside
            and HEADROOM * max(each.first.inspection.footprint for each in beside) > machine.free_memory()
        ):
            raise DoNotFit
        if not all(each.inspected and _is_light(each) for each in batch):
            batch[0].pool.reap()
        waiting = {}
        for run in batch:
            with run.attempt():
                waiting[run] = run.begin()
        whole = [run for run in waiting if run.whole_run]
        with _metered(whole):
            for run, wait in waiting.items():
                with run.attempt():
                    wait()
        for run in live(whole):
            run.samples.append([run.call_seconds])

    def _device_costs(self, run: Run) -> None:
        if run.case.settings.device.startswith("cuda") and not run.whole_run:
            run.device_seconds = run.turn(Session.device_seconds, run.calls_per_slice or 1)
            if self.comparison.measure.seconds >= ENERGY_FROM_SECONDS:
                run.energy_joules = run.turn(Session.energy_joules, run.call_seconds)

    def _enough(self) -> bool:
        done = self._budget.done
        if self.stop and (len(live(self.runs)) < len(self.runs) or self.stop(self._estimates())):
            return True
        # Stop early if the next process might time out, which would discard all the samples.
        spent = self.comparison.timeout - min(each.seconds_left for each in self._going())
        if done >= 2 and spent * (1 + HEADROOM / done) > self.comparison.timeout:
            if self.stop or done < self.comparison.measure.planned_processes:
                for run in self.runs:
                    run.notes["cut_short"] = (
                        "it ran in fewer processes than planned, to stay within `timeout`, so its interval "
                        "is wider. Raise `timeout` to run them all"
                    )
            return True
        return self._budget.is_spent if self.stop or self.race else self._budget.is_enough(self._estimates)

    def _estimates(self) -> list[statistics.Estimate]:
        """The ratios to the baseline, or the times where there are no ratios."""
        going = live(self.runs)
        baseline = next((each for each in going if each.case.id == self.comparison.baseline), None)
        if baseline is None or len(going) == 1:
            return [each.seconds for each in going]
        return [self.ratio(each, baseline) for each in going if each is not baseline]

    def ratio(self, run: Run, baseline: Run) -> statistics.Estimate:
        if "stalls" in run.notes or "stalls" in baseline.notes:
            estimate = statistics.ratio_of_means(run.means, baseline.means)
        else:
            disturbances = statistics.of_pair(run.disturbances, baseline.disturbances)
            estimate = statistics.ratio(run.samples, baseline.samples, self.interleaved, disturbances)
        return statistics.of_backends(estimate, run.case.settings.backend, baseline.case.settings.backend)


@contextmanager
def _metered(runs: list[Run]) -> Iterator[None]:
    """Give each of them a reading of the machine's load during the block."""
    if not runs:
        yield
        return
    threads = max(run.case.settings.threads or len(machine.allowed_cpus()) for run in runs)
    workers = [run.worker.pid for run in runs if run.worker]
    meter = load.Meter(threads, workers, children=any(run.runs_users_code for run in runs))
    yield
    reading = meter.read()
    for run in runs:
        run.readings.append(reading)


def _later_call(run: Run) -> float:
    """The seconds of one more call with its reset. Those of the first may be mostly compiling."""
    if run.whole_run:
        return 0.0
    (taken,) = run.turn(Session.time, LeadIn(), [1], False)
    return taken.seconds + taken.untimed


def _wait_for_imports(run: Run) -> None:
    if run.job:
        run.pool.server_for(run.case, run.job).ready()


def _each(runs: list[Run], step: Callable[[Run], None]) -> None:
    for run in live(runs):
        with run.attempt():
            step(run)


def _spent(run: Run) -> float:
    """What its latest process took of the budget. Resets count, as they do when slices are sized."""
    sampled = [] if run.whole_run else run.slices[-1][: len(run.samples[-1])]
    return run.timed_seconds[-1] + sum(each.untimed * each.calls for each in sampled)


def _note_stalls(run: Run) -> None:
    run.notes.pop("stalls", None)
    if note := stalls.note(run.slices):
        run.notes["stalls"] = note


def _is_light(run: Run) -> bool:
    """Whether its worker may start or end beside another's exit: it holds no device, port or lock."""
    small = run.first.inspection.footprint < LIGHT_BYTES
    return small and run.case.settings.device == "cpu" and not (run.runs_users_code or run.whole_run)


def _compiles(run: Run) -> bool:
    first_call = run.first.first_call_seconds or 0
    return run.case.settings.compile != "eager" and first_call > COMPILING * run.call_seconds
