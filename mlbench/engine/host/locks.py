"""Keeping two mlbench processes on one machine from timing on the same CPUs or GPU at once."""

import contextlib
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from mlbench.core.plan import Comparison
from mlbench.engine.host import environment, machine
from mlbench.errors import MlbenchError

# Polling is slow, since each poll runs on the CPUs that the lock's holder is timing on.
POLL_SECONDS = 0.25
# A wait is reported again after this long, and then each time that it has doubled.
REMINDER_SECONDS = 15.0
# Enough to recognise a command by.
LONGEST_COMMAND = 120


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
def holding(names: list[str], waiting: Callable[[str], None]) -> Iterator[None]:
    """Locks are taken in sorted order, which rules out deadlock. A killed process's locks are released."""
    wait = _Wait(waiting)
    with contextlib.ExitStack() as held:
        for name in sorted(names):
            with contextlib.ExitStack() as queue:
                # A waiting process holds `next`, so that the last holder cannot take the lock again first.
                queue.enter_context(wait.acquire(name, "next"))
                held.enter_context(wait.acquire(name, "lock"))
            held.enter_context(_signed(name))
        yield


class _Wait:
    """One wait, for any number of locks. It is reported when it starts, and then less and less often."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report, self._start, self._report_at = report, time.monotonic(), 0.0

    def acquire(self, name: str, suffix: str) -> contextlib.AbstractContextManager[object]:
        while True:
            try:
                return FileLock(_shared_folder() / f"{name}.{suffix}", mode=0o666).acquire(blocking=False)
            except Timeout:
                pass
            except OSError as error:
                raise MlbenchError(
                    f"cannot lock {name} in {folder()} ({error.strerror}); "
                    "set the environment variable MLBENCH_LOCKS to a folder that you can write to"
                ) from error
            if (waited := time.monotonic() - self._start) >= self._report_at:
                self._report(_message(name, waited))
                self._report_at = max(2 * self._report_at, waited + REMINDER_SECONDS)
            time.sleep(POLL_SECONDS)


def _message(name: str, waited: float) -> str:
    holder = ""
    with contextlib.suppress(OSError), open(folder() / f"{name}.holder", "rb") as file:
        holder = "".join(filter(str.isprintable, file.read(4 * LONGEST_COMMAND).decode(errors="replace")))
    minutes, seconds = divmod(int(waited), 60)
    used = "these CPUs" if name.startswith("cpu") else "this GPU"
    return (
        f"Waiting for another mlbench process that is using {used}{holder and f': {holder}'}. "
        f"Waited {minutes}:{seconds:02} so far."
    )


@contextlib.contextmanager
def _signed(name: str) -> Iterator[None]:
    """Tell those who wait who has the lock. The lock works without that."""
    path = folder() / f"{name}.holder"
    script = Path(sys.argv[0] if sys.argv else "")
    program = script.parent.name if script.name == "__main__.py" else script.name
    command = shlex.join([program or "python", *sys.argv[1:]])
    if len(command) > LONGEST_COMMAND:
        command = f"{command[:LONGEST_COMMAND]}..."
    with contextlib.suppress(OSError):
        # What a killed process has left may be another user's, so it is replaced and not written to.
        path.unlink(missing_ok=True)
        with open(path, "x", encoding="utf-8", errors="replace") as file:
            file.write(f"process {os.getpid()}, `{command}`")
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            path.unlink()


def _shared_folder() -> Path:
    with contextlib.suppress(FileExistsError):
        folder().mkdir(parents=True)
        folder().chmod(0o777)
    return folder()
