"""Running a comparison's contenders through one fresh process after another."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from mlbench.cases import Comparison
from mlbench.results import statistics
from mlbench.running.comparison.contender import Contender, running
from mlbench.running.comparison.judging import judge
from mlbench.running.comparison.turns import take_turns
from mlbench.running.host import machine, probe
from mlbench.worker.outcomes import OutOfMemory

# One more process is taken to need this many times the memory, or the time, that those before it did.
HEADROOM = 1.5
# A first call that takes this many later ones is mostly tracing and compiling.
COMPILING = 5
# Reading the energy takes seconds, which a budget below this does not ask for.
ENERGY_FROM_SECONDS = 1.0


class Crowded(Exception):
    """The contenders do not fit in memory together."""


@dataclass
class Replicates:
    comparison: Comparison
    contenders: list[Contender]
    # All are alive together and take turns; otherwise whole processes alternate.
    interleaved: bool
    # Called after each process, with the share of the work that is done.
    progress: Callable[[float], None] = lambda share: None
    probe_seconds: list[float] = field(default_factory=list)

    def run(self) -> None:
        """Raises Crowded if they should be run again, not interleaved."""
        order = random.Random()
        # No server may still be importing when timing starts.
        for contender in running(self.contenders):
            with contender.attempt():
                assert contender.staged is not None
                contender.staged.server().ready()
        done = 0
        while (live := running(self.contenders)) and not self._enough(done):
            live = order.sample(live, len(live))
            for group in [live] if self.interleaved else [[contender] for contender in live]:
                self._one_process(group, order, first=done == 0)
            self.probe_seconds.append(probe.seconds())
            if done == 0:
                judge(self.contenders, self.comparison.standard)
            done += 1
            self.progress(min(1.0, done / self.comparison.measure.processes))

    def _one_process(self, group: list[Contender], order: random.Random, first: bool) -> None:
        try:
            for batch in self._batches(group, first):
                self._prepare(batch, beside=[c for c in group if c.worker])
            for contender in running(group):
                if contender.whole_run:
                    contender.samples.append([contender.call_seconds])
            take_turns([c for c in running(group) if not c.whole_run], self.comparison, order)
            if len(group) > 1 and any(isinstance(c.failure, OutOfMemory) for c in group):
                raise Crowded
            if first:
                for contender in running(group):
                    self._device_costs(contender)
        finally:
            for contender in group:
                if contender.worker:
                    contender.worker.kill()
            for contender in group:
                contender.close()

    def _batches(self, group: list[Contender], first: bool) -> list[list[Contender]]:
        """Who may prepare at the same time.

        Nobody while first calls are timed, or on an accelerator, whose libraries pick kernels by timing them.
        And only those that mostly compile: thread pools that spin can slow each other a hundredfold.
        """
        apart = first or any(c.case.settings.device != "cpu" or not _compiles(c) for c in group)
        if apart or HEADROOM * sum(c.facts["footprint"] for c in group) > machine.free_memory():
            return [[contender] for contender in group]
        width = machine.default_threads()
        return [group[start : start + width] for start in range(0, len(group), width)]

    def _prepare(self, batch: list[Contender], beside: list[Contender]) -> None:
        if beside and HEADROOM * max(c.facts["footprint"] for c in beside) > machine.free_memory():
            raise Crowded
        for contender in batch:
            with contender.attempt():
                contender.begin()
        for contender in running(batch):
            with contender.attempt():
                contender.await_prepared()

    def _device_costs(self, contender: Contender) -> None:
        if contender.case.settings.device.startswith("cuda") and not contender.whole_run:
            facts, seconds = contender.facts, contender.call_seconds
            with contender.attempt():
                facts["device_seconds"] = contender.turn("device_seconds", calls=facts["calls_per_slice"])
                if self.comparison.measure.seconds >= ENERGY_FROM_SECONDS:
                    facts["energy_joules"] = contender.turn("energy_joules", call_seconds=seconds)

    def _enough(self, done: int) -> bool:
        measure = self.comparison.measure
        # Stopping short keeps what a timeout in the next process would throw away.
        spent = self.comparison.timeout - min(c.patience for c in running(self.contenders))
        if done >= 2 and spent * (1 + HEADROOM / done) > self.comparison.timeout:
            if done < measure.processes:
                for contender in self.contenders:
                    contender.notes["cut_short"] = "`timeout` left no time for all the processes; raise it"
            return True
        if measure.precision is None or done < min(measure.min_processes, measure.processes):
            return done >= measure.processes
        wanted = math.log1p(measure.precision)
        return done >= measure.max_processes or all(e.within(wanted) for e in self._estimates())

    def _estimates(self) -> list[statistics.Estimate]:
        """The ratios to the baseline, or the times where there are no ratios."""
        live = running(self.contenders)
        baseline = next((c for c in live if c.case.id == self.comparison.baseline), None)
        if baseline is None or len(live) == 1:
            return [statistics.seconds(c.samples) for c in live]
        others = (c for c in live if c is not baseline)
        return [statistics.ratio(c.samples, baseline.samples, self.interleaved) for c in others]


def _compiles(contender: Contender) -> bool:
    first_call = contender.facts["first_call_seconds"] or 0
    return contender.case.settings.compile != "eager" and first_call > COMPILING * contender.call_seconds
