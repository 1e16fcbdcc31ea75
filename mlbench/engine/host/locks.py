"""Keeping two mlbench processes on one machine from timing on the same CPUs or GPU at once."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from mlbench.core.plan import Comparison
from mlbench.engine.host import environment, machine
from mlbench.errors import MlbenchError

# Polling is slow, since each poll runs on the CPUs that the lock's holder is timing on.
POLL_SECONDS = 0.25


def folder() -> Path:
    """One for all users and jobs, so not TMPDIR, which schedulers set per job."""
    shared = "/tmp" if os.name == "posix" else tempfile.gettempdir()
    return Path(os.environ.get("MLBENCH_LOCKS") or Path(shared, "mlbench-locks"))


def cpus() -> list[str]:
    return [f"cpu{cpu}" for cpu in machine.allowed_cpus()]


def needs(comparison: Comparison) -> list[str]:
    """Every CPU that the process may use, since preparing and checking use them too, and the GPUs."""
    names = set(cpus())
    for case in comparison.cases:
        if case.settings.device.startswith("cuda"):
            boards = (environment.gpu(case.settings.device, shard) for shard in range(case.settings.shards))
            names |= {board["uuid"] for board in boards if board}
    return sorted(names)


@contextlib.contextmanager
def holding(names: list[str], waiting: Callable[[], None]) -> Iterator[None]:
    """Locks are taken in sorted order, which rules out deadlock. A killed process's locks are released."""
    with contextlib.ExitStack() as held:
        for name in sorted(names):
            try:
                queue, lock = (
                    FileLock(_shared_folder() / f"{name}.{end}", mode=0o666) for end in ("next", "lock")
                )
                # A waiting process holds `queue`, so that the last holder cannot take the lock again first.
                with _acquired(queue, waiting):
                    held.enter_context(_acquired(lock, waiting))
            except OSError as error:
                raise MlbenchError(
                    f"cannot lock {name} in {folder()} ({error.strerror}); set MLBENCH_LOCKS to a folder"
                ) from error
        yield


def _acquired(lock: BaseFileLock, waiting: Callable[[], None]) -> contextlib.AbstractContextManager[object]:
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        waiting()
        return lock.acquire(poll_interval=POLL_SECONDS)


def _shared_folder() -> Path:
    with contextlib.suppress(FileExistsError):
        folder().mkdir(parents=True)
        folder().chmod(0o777)
    return folder()
