"""Deciding where comparisons run: here, or in the jobs of one of Hydra's stock launchers.

A job is a share of whole comparisons. It appends its records to the one archive, which every node must see.
"""

import contextlib
import functools
import os
import socket
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from hydra.core.hydra_config import HydraConfig

from mlbench.config.hydra_loader import Launcher
from mlbench.errors import MlbenchError
from mlbench.results import writing
from mlbench.results.archive import RESULTS, load
from mlbench.results.records import Record
from mlbench.sweeps.execution import Assignment, Watcher, execute
from mlbench.worker import system
from mlbench.worker.errors import summary

JOBS = "jobs"
# Each job imports the frameworks again, so a job per comparison would spend most of its time importing.
MOST_JOBS = 16
WATCH_SECONDS = 2.0


def dispatch(assignment: Assignment, launcher: Launcher | None, watcher: Watcher) -> None:
    """Return when the comparisons have run, or the jobs that had them are lost."""
    with writing.sole_sweep(assignment.archive):
        if launcher and assignment.comparisons:
            _spread(assignment, launcher, watcher)
        else:
            execute(assignment, watcher)


def _spread(assignment: Assignment, launcher: Launcher, watcher: Watcher) -> None:
    count = min(launcher.config.hydra.sweeper.max_batch_size or MOST_JOBS, len(assignment.comparisons))
    # Neighbours in a plan tend to be alike in size, so dealing them out in turn balances the jobs.
    shares = [replace(assignment, comparisons=assignment.comparisons[job::count]) for job in range(count)]
    with _following(assignment.archive, watcher):
        try:
            task = functools.partial(_job, shares, (socket.gethostname(), os.getpid()))
            failures = launcher.launch(task, count, assignment.archive / JOBS)
        except Exception as error:
            # Launchers give up at the first lost job, while the others may still be at work.
            failures = [error]
            for job in range(count):
                with _running(assignment.archive, job):
                    pass
    for failure in dict.fromkeys(str(f) if isinstance(f, MlbenchError) else summary(f) for f in failures):
        watcher.lost(failure)


def _job(shares: list[Assignment], controller: tuple[str, int], config: Any) -> None:
    """Hydra's task function, on whichever node the launcher chose."""
    # joblib's processes are the controller's own children, and must not outlive it.
    if controller == (socket.gethostname(), os.getppid()):
        system.die_with(os.getppid())
    number = HydraConfig.get().job.num
    share = shares[number]
    with _running(share.archive, number):
        # A scheduler may start a job again after pre-empting it.
        done = {(record.experiment, record.id, record.attempt) for record in load(share.archive).records}
        due = [
            (comparison, attempt)
            for comparison, attempt in share.comparisons
            if not all((comparison.experiment, case.id, attempt) in done for case in comparison.cases)
        ]
        execute(replace(share, comparisons=due), Watcher())


def _running(archive: Path, job: int) -> FileLock:
    """Held for as long as the job runs."""
    return FileLock(archive / JOBS / f"{job}.lock")


@contextlib.contextmanager
def _following(archive: Path, watcher: Watcher) -> Iterator[None]:
    """Tell the watcher of records as the jobs append them."""
    over = threading.Event()
    offset = (archive / RESULTS).stat().st_size

    def catch_up() -> None:
        nonlocal offset
        with open(archive / RESULTS, "rb") as file:
            file.seek(offset)
            lines = [line for line in file if line.endswith(b"\n")]
        offset += sum(map(len, lines))
        records = []
        for line in lines:
            # A damaged line is reported when the archive is shown.
            with contextlib.suppress(ValueError):
                records.append(Record.model_validate_json(line))
        if records:
            watcher.finished(records)

    def follow() -> None:
        while not over.wait(WATCH_SECONDS):
            catch_up()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        catch_up()
