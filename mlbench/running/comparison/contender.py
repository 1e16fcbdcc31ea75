"""One case while it runs: its current worker, and all that has been learnt about it."""

import math
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mlbench import backends
from mlbench.cases import Case
from mlbench.checking.verdict import Verdict
from mlbench.errors import MlbenchError
from mlbench.kinds import kind
from mlbench.running.comparison.staging import Staged
from mlbench.running.host import machine
from mlbench.running.workers.processes import ImportFailed, Worker
from mlbench.worker import errors
from mlbench.worker.outcomes import Failure, Unavailable, Unsupported

# `cache=cold` goes through this many times the last-level cache before it reuses an input.
COLD_TIMES = 2
# More copies than this would time the walk over the tensors' own headers.
MOST_COPIES = 20_000


@dataclass
class Contender:
    case: Case
    log: Path
    # What is left of the case's `timeout`.
    patience: float
    staged: Staged | None = None
    worker: Worker | None = None
    failure: Failure | None = None
    verdict: Verdict | None = None
    # The first worker's answers: settings, versions, evidence, memory and so on.
    facts: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    samples: list[list[float]] = field(default_factory=list)
    # The current worker's seconds per call, and per synchronisation.
    call_seconds: float = 0.0
    wait_seconds: float = 0.0

    @property
    def whole_run(self) -> bool:
        return kind(self.case.definition.kind).whole_run

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Whatever goes wrong in here ends this case, and no other."""
        try:
            yield
        except ImportFailed as failure:
            self.fail(self._missing(failure))
        except Failure as failure:
            self.fail(failure)
        except Exception as error:
            with open(self.log, "a", encoding="utf-8") as log:
                traceback.print_exc(file=log)
            self.fail(Failure(str(error)) if isinstance(error, MlbenchError) else errors.failure(error))

    def fail(self, failure: Failure) -> None:
        self.failure = self.failure or failure
        self.close()

    def start(self) -> Worker:
        """A fresh worker that has been asked to apply the settings. Its answer is yet to be taken."""
        assert self.staged is not None
        self.worker = Worker(self.staged.server(), self.log, self.patience)
        plugin = backends.registered()[self.case.settings.backend].value
        self.worker.send("start", backend=plugin, job=asdict(self.staged.job), cpus=self.staged.cpus)
        return self.worker

    def begin(self) -> None:
        """Have a fresh worker prepare, without waiting for it. The first one also gives evidence."""
        assert self.staged is not None
        evidence = None if "evidence" in self.facts else self.staged.job.folder
        self.start().send("prepare", evidence=evidence, whole_run=self.whole_run)

    def await_prepared(self) -> None:
        assert self.worker is not None
        first = "evidence" not in self.facts
        for _ in ("start", "prepare"):
            answer = self.worker.answer()
            if first:
                self.facts |= answer
        self.call_seconds = answer["seconds"]
        if self.case.settings.cache == "cold":
            self.worker.ask("rotate", copies=self.copies())
        self.worker.suspend()

    def turn(self, do: str, **request: Any) -> Any:
        """Wake the worker for one request."""
        assert self.worker is not None
        self.worker.resume()
        answer = self.worker.ask(do, **request)
        self.worker.suspend()
        return answer

    def close(self) -> None:
        if self.worker:
            self.patience = self.worker.patience
            self.worker.close()
            self.worker = None

    def copies(self) -> int:
        """How many of the inputs `cache=cold` rotates over."""
        assert self.staged is not None
        span = COLD_TIMES * machine.cache_bytes(self.case.settings.device)
        if span > MOST_COPIES * self.staged.input_bytes:
            least = math.ceil(span / MOST_COPIES)
            raise Unsupported(f"cache=cold needs inputs of {least} bytes or more here; use cache=warm")
        return math.ceil(span / self.staged.input_bytes) + 1

    def _missing(self, failure: ImportFailed) -> Failure:
        backend = backends.backend(self.case.settings.backend)
        python = self.case.interpreter or sys.executable
        package = failure.module.partition(".")[0]
        if (
            self.staged
            and failure.module in self.staged.job.preload
            and failure.module not in backend.modules
        ):
            return Unavailable(f"{failure}. If it is missing: {python} -m pip install {package}")
        return Unavailable(backend.missing(python, str(failure)))


def running(contenders: list[Contender]) -> list[Contender]:
    return [contender for contender in contenders if contender.failure is None]
