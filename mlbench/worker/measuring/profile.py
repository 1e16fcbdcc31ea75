"""An untimed pass under the framework's own profiler, in a process that does nothing else."""

from __future__ import annotations

import gc
import math
import tempfile
from typing import Callable

from mlbench.worker import Failure, Program, Runtime, Unsupported, parts
from mlbench.worker.measuring import apart, timing
from mlbench.worker.messages import Profiled
from mlbench.worker.parts.profiling import ProfilingPart
from mlbench.worker.profiling import attribution, chrome, waiting
from mlbench.worker.profiling.events import BETWEEN, STEP

# A profiler holds its events in memory, up to a million of them a second.
RECORDED_SECONDS = 0.25
FEWEST_STEPS, MOST_STEPS = 3, 20
# A longer step is recorded once: beside it, the cost of starting the profiler is nothing.
LONG_STEP_SECONDS = 2.0
WARM_UP_WINDOW_SECONDS = 0.01


def profile(runtime: Runtime, build: Callable[[], Program], trace: str) -> Profiled:
    """Write a Chrome trace of some steps to `trace`, and return their mean seconds by operator and scope."""
    part = parts.load(runtime.backend, ProfilingPart)
    with tempfile.TemporaryDirectory(dir=runtime.job.folder) as folder:
        profiler = part.profiler(runtime, folder)
        program = build()
        program = program.step or program
        reset = program.reset or (lambda: None)
        skipped, counted = _plan(
            _warm_up(timing.loop(program, runtime.wait), reset, profiler.warm_up_seconds)
        )
        reset()
        with profiler.recording():
            before = waiting.snapshot()
            for _ in range(skipped + counted):
                apart.before_call(program, runtime.wait, program.args)
                with profiler.mark(STEP):
                    runtime.wait(program.call(*program.args))
            waited = waiting.share(before, waiting.snapshot())
        events, fused = profiler.events(), profiler.fused()

    steps = attribution.steps(events)
    if len(steps) != skipped + counted:
        raise Failure(f"the profiler recorded {len(steps)} steps, though {skipped + counted} were run")
    steps = chrome.fitting(steps[skipped:])
    times = [attribution.nanoseconds(step) for step in steps]
    operators, scopes = attribution.totals(times)
    if set(operators) <= {BETWEEN}:
        raise Unsupported(f"the profiler of {runtime.backend.name} saw no operator run")
    chrome.write(trace, steps, profiler.scopes.readable)
    # Like the record's other figures, these are per batch.
    count = len(steps) * program.batches_per_call

    def each(totals: dict[str, float]) -> dict[str, float]:
        return {name: totals[name] / count / 1e9 for name in sorted(totals, key=lambda name: -totals[name])}

    quartiles = attribution.quartiles(times, 1e9 * program.batches_per_call)
    return Profiled(count, each(operators), each(scopes), quartiles, waited, fused)


def _warm_up(loop: timing.Loop, reset: Callable[[], None], limit: float) -> float:
    """The seconds of a call and its `before_call`, once it has been compiled and has settled."""

    def timed(calls: int) -> float:
        reset()
        before, _ = apart.spent(loop)
        return loop(calls) + (apart.spent(loop)[0] - before)

    loop(1)
    # As before the timing: a full collection would land in some operator.
    gc.freeze()
    return timing.warm_up(timed, WARM_UP_WINDOW_SECONDS, limit)


def _plan(seconds: float) -> tuple[int, int]:
    """How many steps to leave out, since they pay for the profiler's start, and how many to count."""
    if seconds > LONG_STEP_SECONDS:
        return 0, 1
    return 1, min(max(math.ceil(RECORDED_SECONDS / seconds), FEWEST_STEPS), MOST_STEPS)
