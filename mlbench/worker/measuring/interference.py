"""The time that other programs and the hypervisor take from this process."""

from __future__ import annotations

import contextlib
import os
import time


class Interference:
    """Where the system does not tell, it counts none."""

    def __init__(self) -> None:
        known = hasattr(os, "sched_getaffinity")
        self._cpus = {f"cpu{number}".encode() for number in os.sched_getaffinity(0)} if known else set()
        self._queued = _queued()
        self.start()

    def start(self) -> None:
        self._stolen, self._used, self._started = self._steal(), time.process_time(), time.perf_counter()

    def stop(self) -> float:
        """The most seconds by which they can have delayed it since `start`."""
        elapsed, used = time.perf_counter() - self._started, time.process_time() - self._used
        before, self._queued = self._queued, _queued()
        # Its threads also queue behind each other, but then no CPU time is left over for others.
        left_over = len(self._cpus) * elapsed - used
        return max(0.0, min(self._queued - before, left_over)) + self._steal() - self._stolen

    def _steal(self) -> float:
        with contextlib.suppress(OSError, IndexError), open("/proc/stat", "rb") as file:
            rows = (line.split() for line in file if line.startswith(b"cpu"))
            return sum(int(row[8]) for row in rows if row[0] in self._cpus) / os.sysconf("SC_CLK_TCK")
        return 0.0


def _queued() -> float:
    """The seconds that the threads have spent waiting for a CPU."""
    nanoseconds = 0
    for thread in os.listdir("/proc/self/task") if os.path.isdir("/proc/self/task") else ():
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/schedstat", "rb", 0) as file:
            nanoseconds += int(file.read(100).split()[1])
    return nanoseconds / 1e9
