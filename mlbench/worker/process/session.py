"""One worker's side of the conversation. Each public method of Session answers the request of its name."""

from __future__ import annotations

import contextlib
import functools
import gc
import math
import platform
import statistics
import sys
import time
import traceback
from dataclasses import replace
from typing import Any, Callable, Iterable, Mapping

from mlbench.worker import Backend, Failure, Job, Program, Runtime, Unsupported, errors, system
from mlbench.worker.measuring import apart, energy, latency, memory, timing
from mlbench.worker.measuring.interference import Interference
from mlbench.worker.messages import (
    Deviation,
    Finished,
    Inspection,
    LeadIn,
    Prepared,
    Profiled,
    SingleCalls,
    Slice,
    Started,
    WarmedUp,
    load_arrays,
    save_arrays,
)
from mlbench.worker.process.channel import Channel, named
from mlbench.worker.rechecks import probes
from mlbench.worker.rechecks.caller import Caller
from mlbench.worker.rechecks.watch import Paths, Watch

# NVML's counter moves about ten times a second, so a shorter run would mostly measure that.
ENERGY_SECONDS = 2.0
# Calls between two device events.
MOST_QUEUED = 100
DEVICE_PASSES = 3


def serve(channel: Channel) -> None:
    session = Session()
    while True:
        request = channel.receive()
        try:
            channel.send({"answer": getattr(session, request["do"])(*request["args"], **request["keywords"])})
        except BaseException as error:
            channel.send(session.failed(error))


def prepare(runtime: Runtime) -> Program:
    """The job's program, ready for one call."""
    program = _build(runtime)
    apart.before_call(program, runtime.wait, program.args)
    return program


def _build(runtime: Runtime) -> Program:
    return named(f"mlbench.kinds.{runtime.job.kind}.prepare:prepare")(runtime, runtime.job.spec)


class Session:
    backend: Backend
    runtime: Runtime
    program: Program
    timed: timing.Loop

    def __init__(self) -> None:
        self._fault_rates: list[float] = []
        self._rotation: list[tuple[Any, ...]] = []
        self._watch: Watch | None = None
        self._timed_seconds = 0.0
        self._inspected = False
        # Those that the case needs, whose versions are recorded.
        self._modules: tuple[str, ...] = ()
        # The results of the first call, where a reset should make all calls alike.
        self._first: Paths | None = None

    def failed(self, error: BaseException) -> dict[str, Any]:
        traceback.print_exc()
        sys.stderr.flush()
        failure = self._explained(error) or errors.failure(error)
        if hasattr(self, "backend"):
            failure = errors.blaming_age(failure, self.backend, versions(self._modules))
        return {"status": failure.status, "reason": str(failure).encode(errors="backslashreplace").decode()}

    def _explained(self, error: BaseException) -> Failure | None:
        if isinstance(error, Exception) and not isinstance(error, Failure) and hasattr(self, "runtime"):
            try:
                return self.runtime.explain(error)
            except Exception:
                # It may name a class that this release lacks, and the case's own error is the one to report.
                traceback.print_exc()
        return None

    def call(self, function: str, payload: Any) -> Any:
        return named(function)(payload)

    def start(self, backend: str, job: Job, cpus: list[int], heap_seed: int | None = None) -> Started:
        """Apply the settings, and read them back from the framework."""
        system.pin(cpus)
        system.settle_allocator()
        system.shift_heap(heap_seed)
        self.backend = plugin = named(backend)
        self._modules = plugin.modules + job.preload
        self.runtime = plugin.start(job)
        found = self.runtime.read_back()
        for key in ("compile", "tf32"):
            asked = getattr(job.settings, key)
            if found.get(key, asked) != asked:
                raise Unsupported(
                    f"{plugin.name} runs with {key}={found[key]} where {asked} was asked for. An "
                    "environment variable may be overriding the setting; unset it"
                )
        return Started(found, versions(self._modules))

    def apply(self, function: str, payload: Any) -> Any:
        """Instead of `prepare`: `call`, for a function that takes the started runtime first."""
        return named(function)(self.runtime, payload)

    def prepare(self, evidence: str | None, whole_run: bool) -> Prepared:
        """Build the program and call it once. With a folder for the `evidence`, inspect it as well."""
        meter = memory.Meter(self.runtime) if evidence else None
        self._inspected = bool(evidence)
        self.program = program = prepare(self.runtime)
        self.timed, self._rotation, self._watch = timing.loop(program, self.runtime.wait), [], None
        start = time.perf_counter()
        result = program.call(*program.args)
        self.runtime.wait(result)
        seconds = time.perf_counter() - start
        prepared = Prepared(
            program.clock(result) if program.clock else seconds,
            None if whole_run else program.compile_seconds + seconds,
            program.batches_per_call,
        )
        self._first = None
        if evidence and program.before_call and program.read and program.users_inputs is not None:
            self._first = save_arrays(program.read(result, program.args), evidence)
        self._verify()
        if evidence and meter:
            footprint = meter.footprint()
            # Training is checked from its first step on. Otherwise the call to check is one like those
            # that are timed, since code may be right the first time only.
            from_first = whole_run or self.runtime.settings.mode == "train"
            inspection = self._inspect(result, evidence) if from_first else None
            if not whole_run:
                result = None
                self._reset()
                apart.before_call(program, self.runtime.wait, program.args)
                meter.restart()
                result = program.call(*program.args)
                self.runtime.wait(result)
            peak = meter.peak()
            peak = peak and max(0, peak - program.spare_bytes)
            inspection = inspection or self._inspect(result, evidence)
            del result
            if program.read and not whole_run:
                inspection = probes.extend(inspection, self.runtime, program, evidence)
            prepared = replace(
                prepared, inspection=replace(inspection, footprint=footprint, peak_memory_bytes=peak)
            )
        # Otherwise a full garbage collection could walk all these objects in the middle of a slice.
        gc.freeze()
        return prepared

    def rotate(self, copies: int) -> None:
        """Make later calls take turns over this many copies of the arguments."""
        fresh = self.program.fresh_args
        if fresh is None:
            raise Unsupported(
                "cache=cold needs copies of the inputs, which this benchmark cannot make; use cache=warm"
            )
        self._rotation = [fresh() for _ in range(copies)]
        self.timed = timing.loop(self.program, self.runtime.wait, self._rotation)
        # The first use of each copy may cost more than the later ones.
        self.timed(copies)

    def warm_up(self, window: float, limit: float, settled: float = 0.0) -> WarmedUp:
        made = []

        def timed(calls: int) -> float:
            made.append(calls)
            self._reset()
            return self.timed(calls)

        # Measuring it gives freed memory back, which only the first process does anyway.
        self._held = memory.held() if self._inspected else None
        before = self._untimed()
        seconds = timing.warm_up(timed, window, limit, memory.resident, settled, self._untimed)
        # What synchronising costs when there is nothing to wait for.
        idle = timing.loop(Program(tuple, (), lambda _: {}), self.runtime.wait)
        wait = min(idle(1) for _ in range(3))
        if self.program.before_call:
            untimed = (self._untimed() - before) / sum(made)
            return WarmedUp(seconds, self._stopwatch_seconds(), sum(made), untimed)
        if self.runtime.settings.device.startswith("cuda"):
            wait = max(wait, timing.latency(timed, seconds))
        return WarmedUp(seconds, wait, sum(made))

    def _stopwatch_seconds(self) -> float:
        """What timing a call by itself adds to it."""
        if self.program.clock:
            return 0.0
        idle = apart.Apart(Program(tuple, (), lambda _: {}, before_call=lambda: None), self.runtime.wait)
        return statistics.median(idle(1) for _ in range(latency.IDLE_CALLS))

    def _untimed(self) -> float:
        return apart.spent(self.timed)[0]

    def time(
        self,
        lead_in: LeadIn,
        slices: list[int],
        looks_between: bool = True,
        budget: float = math.inf,
        least: int = 1,
    ) -> list[Slice]:
        """One turn: the lead-in, and slices of so many calls each, cut to `least` or more by the `budget`.

        Reading a result disturbs the next slice. Without `looks_between`, only the turn's last may be read.
        """
        # A process tends to stay on the CPU where it last ran, and a shared machine's CPUs differ in speed.
        system.move_to_first_cpu()
        self._reset()
        taken: list[Slice] = []
        leading, watch, end = lead_in, self._watch, self._timed_seconds + budget
        with contextlib.closing(Interference()) as interference:
            for calls in slices:
                # After many steps on one batch there would be no gradient left to compute with.
                if taken and self.runtime.settings.mode == "train":
                    self._reset()
                    leading = lead_in.brief
                may_look = looks_between or len(taken) == len(slices) - 1
                look = watch.look if may_look and watch and watch.is_due(self._timed_seconds) else None
                led = [(self.timed(count), count) for count in leading.parts(calls)]
                seconds, untimed = self._slice(calls, look)
                taken.append(Slice(seconds, calls, led, interference.lap(), untimed / calls))
                leading = lead_in.brief if look else LeadIn()
                if len(taken) >= least and self._timed_seconds >= end:
                    break
        return taken

    def _slice(self, calls: int, look: Callable[..., None] | None) -> tuple[float, float]:
        """Its timed seconds, and those of `before_call`. Both count towards budgets."""
        faults, before = self._page_faults(), self._untimed()
        seconds = self.timed(calls, look)
        self._fault_rates.append((self._page_faults() - faults) / seconds)
        untimed = self._untimed() - before
        self._timed_seconds += seconds + untimed
        return seconds, untimed

    def single_calls(self, lead_in: int, calls: int) -> SingleCalls:
        """One turn of the latency pass."""
        system.move_to_first_cpu()
        self._reset()
        return latency.turn(self.program, self.timed, lead_in, calls)

    def _page_faults(self) -> int:
        looking = self._watch.page_faults if self._watch else 0
        return memory.page_faults() - looking - apart.spent(self.timed)[1]

    def finish(self) -> Finished:
        """After the last slice."""
        growth = max(0, memory.held() - self._held) if self._held else None
        self._verify()
        return Finished(statistics.median(self._fault_rates), growth)

    def watch(self, expected: Paths, resets: bool, share: float) -> None:
        """Hold timed calls against these results from now on, for about this share of their time."""
        self._watch = Watch(Caller(self.runtime, self.program, resets), expected, share)
        if self._first:
            self._watch.hold(load_arrays(self._first))

    def evaluate(self, inputs: Paths, timed_like: bool) -> dict[str, str] | None:
        """The results of one call on other values, if it can take any.

        With `timed_like` they lie in the timed calls' memory, and the result must be final at once.
        """
        assert self._watch is not None
        caller, values = self._watch.caller, load_arrays(inputs)
        if self.program.fresh_args is None:
            return None
        caller.reset()
        if not timed_like:
            return save_arrays(caller.results(caller.args(values)), self.runtime.job.folder)
        with caller.overwritten(values) as args:
            result = caller.call(args)
            found = caller.read(result, args)
            caller.require_finished(result, args, found)
            return save_arrays(found, self.runtime.job.folder)

    def repeat(
        self, others: Mapping[str, tuple[Paths, Paths]], calls: int, seconds: float
    ) -> dict[str, Deviation]:
        """See `Watch.repeat`. Returns what differed in those calls or in the timed ones."""
        assert self._watch is not None
        self._watch.repeat(others, calls, seconds)
        return self._watch.deviations()

    def require_recomputed(self) -> None:
        assert self._watch is not None
        if self.program.users_inputs and not self._watch.caller.resets:
            probes.require_recomputed(self._watch.caller, self.program.users_inputs)

    def _verify(self) -> None:
        if self.program.verify:
            self.program.verify()

    def device_seconds(self, calls: int) -> float | None:
        """The device's own time for one call, over passes of at most `calls` calls."""
        if self.program.clock or self.program.before_call:
            # Only a part of such a call is timed, which device events cannot separate.
            return None
        calls = min(calls, MOST_QUEUED)
        enqueue = timing.loop(self.program, lambda _: None, self._rotation)
        passes: list[float] = []
        while calls and len(passes) < DEVICE_PASSES:
            self._reset()
            seconds = self.runtime.device_seconds(functools.partial(enqueue, calls))
            if seconds is None:
                # The calls may have overflowed the device's launch queue, so try fewer.
                calls = math.ceil(calls / 4) if calls > 1 else 0
            else:
                passes.append(seconds / calls)
        return statistics.median(passes) if passes else None

    def energy_joules(self, call_seconds: float) -> float | None:
        """What the board uses for one call."""
        # One board's counter says nothing of the others'.
        if self.program.clock or self.program.before_call or self.runtime.settings.shards > 1:
            return None
        calls = math.ceil(ENERGY_SECONDS / call_seconds)
        self._reset()
        used = energy.joules(self.runtime.settings.device, lambda: self.timed(calls))
        return used and used / calls

    def profile(self, trace: str) -> Profiled:
        """Instead of `prepare`: run some steps under the framework's profiler, and save their trace."""
        from mlbench.worker.measuring.profile import profile

        return profile(self.runtime, lambda: _build(self.runtime), trace)

    def _reset(self) -> None:
        if self.program.reset:
            self.program.reset()
            self.runtime.wait(())

    def _inspect(self, result: Any, folder: str) -> Inspection:
        program = self.program
        files = save_arrays(program.evidence(result), folder)
        settings = {**self.runtime.read_back(), **program.settings}
        too_old = errors.too_old(self.runtime.backend, versions(self._modules))
        return Inspection(
            files,
            self.runtime.peers,
            settings,
            program.details,
            program.metrics,
            [*program.notes, *self.runtime.notes, *([too_old] if too_old else [])],
            program.unranked,
            program.caveats,
            program.imports,
            program.output_names,
            program.load_seconds,
        )


def versions(modules: Iterable[str]) -> dict[str, str]:
    packages = dict.fromkeys(name.partition(".")[0] for name in (*modules, "numpy"))
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
    known = {name: str(version) for name, version in found.items() if version and "mlbench" not in name}
    return {**known, "python": platform.python_version()}
