"""Work in a framework that is never timed: running a source model, exporting it, quantising it."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlbench.core.plan import Case
from mlbench.engine.host import machine
from mlbench.engine.run import Run
from mlbench.engine.workers.pool import Pool
from mlbench.worker import Failure, Job
from mlbench.worker.process.session import Session


class SideJobs:
    """Those of one comparison. Its contenders ask the same things, so each answer or failure is kept."""

    def __init__(self, pool: Pool, folder: Path, timeout: float) -> None:
        self.pool, self.folder, self.timeout = pool, folder, timeout
        self._known: dict[str, Any] = {}

    def apply(self, case: Case, function: str, job: Job, request: Any, interpreter: str | None) -> Any:
        """`Session.apply` in a fresh worker of the job's backend, with the case's log. Raises Failure."""
        job = replace(job, folder="", settings=replace(job.settings, threads=machine.default_threads()))
        key = json.dumps([function, job, request, interpreter], default=vars)
        if key not in self._known:
            beside = case.model_copy(update={"settings": job.settings, "interpreter": interpreter})
            run = Run(
                beside, self.pool, self.timeout, job=replace(job, folder=tempfile.mkdtemp(dir=self.folder))
            )
            with run.attempt():
                worker, started = run.start()
                started()
                self._known[key] = worker.ask(Session.apply, function, request)
            run.close()
            self._known.setdefault(key, run.failure)
        if isinstance(self._known[key], Failure):
            raise self._known[key]
        return self._known[key]
