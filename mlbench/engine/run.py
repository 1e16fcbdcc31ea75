"""One case while it runs: its current worker, and all that has been learnt about it."""

import math
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Concatenate

from mlbench.checking.verdict import Verdict
from mlbench.core import backends
from mlbench.core.plan import Case
from mlbench.core.workspace import Workspace
from mlbench.engine.host import load, machine
from mlbench.engine.stalls import pauses
from mlbench.engine.workers.pool import Pool
from mlbench.engine.workers.processes import Answer, Arguments, ImportFailed, Worker
from mlbench.errors import MlbenchError
from mlbench.kinds.registry import kind_of
from mlbench.results import statistics
from mlbench.results.records import Profile, Roof
from mlbench.worker import Failure, Job, Unavailable, Unsupported, errors
from mlbench.worker.messages import Prepared, SingleCalls, Slice, Started
from mlbench.worker.outcomes import Crash
from mlbench.worker.process.session import Session

# `cache=cold` goes through this many times the last-level cache before it reuses an input.
COLD_TIMES = 2
# More copies than this would time the walk over the tensors' own headers.
MOST_COPIES = 20_000


@dataclass(eq=False)
class Run:
    case: Case
    pool: Pool
    # What is left of the case's `timeout`.
    seconds_left: float
    failure: Failure | None = None
    # Staging sets these two, unless the case is refused.
    workspace: Workspace | None = None
    job: Job | None = None
    # In a race, what stages it once it is its turn to enter.
    stage: Callable[[], None] | None = None
    worker: Worker | None = None
    # It decides the next worker's memory layout. None means any.
    heap_seed: int | None = None
    # It keeps its samples, and gets no more processes.
    retired: bool = False

    # The first worker's answers, and the verdict on its results.
    started: Started = field(default_factory=Started)
    first: Prepared = field(default_factory=Prepared)
    inspected: bool = False
    verdict: Verdict | None = None

    # Seconds per batch: one list per process, one number per slice.
    samples: list[list[float]] = field(default_factory=list)
    # The same slices as the worker reported them, and then any that it ran alone to show its pauses.
    slices: list[list[Slice]] = field(default_factory=list)
    calls_per_slice: int | None = None
    # What the machine gave to others during each process.
    readings: list[load.Reading] = field(default_factory=list)
    # See `Cost.losses`.
    losses: list[float] = field(default_factory=list)
    # The current worker's seconds per call, and per synchronisation.
    call_seconds: float = 0.0
    wait_seconds: float = 0.0

    # The latency pass: one list of turns per process, and the calls that each process is to make.
    single_calls: list[list[SingleCalls]] = field(default_factory=list)
    latency_quota: int | None = None

    # For the record, from the untimed passes. Costs are per call.
    memory_growth_bytes: int | None = None
    device_seconds: float | None = None
    energy_joules: float | None = None
    profile: Profile | None = None
    roof: Roof | None = None
    # The bytes a second that its threads can read from the device's memory.
    bandwidth: float | None = None
    notes: dict[str, str] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)

    @property
    def log(self) -> Path:
        return self.pool.log(self.case.id)

    @property
    def whole_run(self) -> bool:
        return kind_of(self.case.definition).whole_run

    @property
    def runs_users_code(self) -> bool:
        return kind_of(self.case.definition).runs_users_code

    @property
    def means(self) -> list[float]:
        """Seconds per batch in each process, with every pause counted."""
        if self.whole_run:
            return [process[0] for process in self.samples]
        return [each.total / each.calls / self.first.batches_per_call for each in map(pauses, self.slices)]

    @property
    def timed_seconds(self) -> list[float]:
        """The time in the samples of each process."""
        if self.whole_run:
            return self.means
        processes = zip(self.slices, self.samples, strict=True)
        return [sum(each.seconds for each in slices[: len(samples)]) for slices, samples in processes]

    @property
    def disturbances(self) -> list[float]:
        return [each.steal + each.load for each in self.readings]

    @property
    def median(self) -> statistics.Estimate:
        return statistics.seconds(self.samples, self.disturbances)

    @property
    def seconds(self) -> statistics.Estimate:
        """The time that it is ranked by."""
        return statistics.mean(self.means) if "stalls" in self.notes else self.median

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Whatever goes wrong in here ends this case, and no other."""
        try:
            yield
        except ImportFailed as failure:
            self.fail(self._missing(failure))
        except Crash as crash:
            # A worker that is alive does this itself.
            backend = backends.backend(self.case.settings.backend)
            self.fail(errors.blaming_age(crash, backend, self.started.versions))
        except Failure as failure:
            self.fail(failure)
        except Exception as error:
            with open(self.log, "a", encoding="utf-8") as log:
                traceback.print_exc(file=log)
            self.fail(Failure(str(error)) if isinstance(error, MlbenchError) else errors.failure(error))

    def fail(self, failure: Failure) -> None:
        self.failure = self.failure or failure
        self.close()

    def start(self) -> tuple[Worker, Callable[[], Started]]:
        """A fresh worker that has been asked to apply the settings, and what waits for its answer."""
        assert self.job is not None
        self.worker = self.pool.worker(self.case, self.job, self.seconds_left)
        plugin = backends.registered()[self.case.settings.backend].value
        # Under a container's quota the default is fewer threads than CPUs, but any of the CPUs will do.
        cpus = machine.allowed_cpus()[: self.case.settings.threads]
        return self.worker, self.worker.send(Session.start, plugin, self.job, cpus, self.heap_seed)

    def begin(self) -> Callable[[], None]:
        """Have a fresh worker make its first call. Returns what waits for that, and then suspends it."""
        assert self.job is not None
        worker, started = self.start()
        prepared = worker.send(Session.prepare, None if self.inspected else self.job.folder, self.whole_run)

        def wait() -> None:
            settings = started()
            if not self.inspected:
                self.started = settings
            answer = prepared()
            if not self.inspected:
                self.first, self.inspected = answer, True
            self.call_seconds = answer.seconds
            if self.case.settings.cache == "cold":
                worker.ask(Session.rotate, self.copies())
            worker.suspend()

        return wait

    def turn(
        self,
        method: Callable[Concatenate[Session, Arguments], Answer],
        /,
        *args: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Answer:
        """Wake the worker for one request."""
        assert self.worker is not None
        self.worker.resume()
        answer = self.worker.ask(method, *args, **keywords)
        self.worker.suspend()
        return answer

    def close(self, wait: bool = True) -> None:
        if self.worker:
            self.seconds_left = self.worker.seconds_left
            if wait:
                self.worker.close()
            else:
                self.pool.discard(self.worker)
            self.worker = None

    def copies(self) -> int:
        """How many of the inputs `cache=cold` rotates over."""
        assert self.workspace is not None
        span = COLD_TIMES * machine.cache_bytes(self.case.settings.device)
        size = sum(array.bytes_on_device for array in self.workspace.arrays.values())
        if span > MOST_COPIES * size:
            least = math.ceil(span / MOST_COPIES)
            raise Unsupported(f"cache=cold needs inputs of {least} bytes or more here; use cache=warm")
        return math.ceil(span / size) + 1

    def _missing(self, failure: ImportFailed) -> Failure:
        backend = backends.backend(self.case.settings.backend)
        if errors.too_old(backend, failure.versions):
            return errors.blaming_age(Failure(str(failure)), backend, failure.versions)
        python = self.case.interpreter or sys.executable
        if self.case.environment:
            return Unavailable(
                f"{self.case.settings.install} cannot run: {failure}; see logs/{backend.name}.log. "
                "If it needs another package or an older one, add that, as in "
                "install=[NAME@VERSION,numpy@1.26.4]"
            )
        if self.case.checkout and failure.module.partition(".")[0] in self.case.checkout.modules:
            return Unavailable(f"the package built from this commit does not import: {failure}")
        if self.job and failure.module in self.job.preload and failure.module not in backend.modules:
            package = failure.module.partition(".")[0]
            return Unavailable(f"{failure}. If it is missing: {python} -m pip install {package}")
        return Unavailable(backend.missing(python, str(failure)))


def live(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.failure is None]
