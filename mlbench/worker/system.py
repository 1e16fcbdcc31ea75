"""What a worker asks of the operating system. Where it has no such call, the function does nothing."""

from __future__ import annotations

import contextlib
import ctypes
import os
import random
import signal
import sys
import threading
from typing import Any, Sequence

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# The most that glibc raises its mmap threshold to by itself.
SETTLED_MMAP_THRESHOLD = 32 << 20
# Where the user has set one of these, glibc leaves its thresholds alone, and so does mlbench.
FIXES_THRESHOLDS = ("mmap_threshold", "trim_threshold", "top_pad", "mmap_max")

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


def _call(name: str, *args: Any) -> None:
    if hasattr(_libc, name):
        getattr(_libc, name)(*args)


def die_with(parent: int, how: str = "SIGKILL") -> None:
    """Have the kernel send this signal when `parent` ends. SIGKILL reaches a suspended process too."""
    if _libc is not None:
        _call("prctl", PR_SET_PDEATHSIG, int(getattr(signal, how)), 0, 0, 0)
        if os.getppid() != parent:
            os._exit(1)


def adopt_orphans() -> None:
    """Become the parent of each descendant whose own parent ends."""
    _call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_group(pid: int) -> None:
    """End a worker and the processes in its group."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    # It may not lead a group yet.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def volunteer_for_oom() -> None:
    """Make this process the one that the kernel ends when memory runs out."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")


def pin(cpus: Sequence[int]) -> None:
    """Confine every thread of this process, and so those that it starts later."""
    if hasattr(os, "sched_setaffinity"):
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cpus)


def move_to_first_cpu() -> None:
    """Move the calling thread there now, and leave every thread free to go elsewhere later."""
    if not hasattr(os, "sched_setaffinity"):
        return
    first, caller = {min(os.sched_getaffinity(0))}, threading.get_native_id()
    # Other threads move off that CPU first: one that spins there would delay the caller by milliseconds.
    for thread in sorted(map(int, os.listdir("/proc/self/task")), key=lambda thread: thread == caller):
        with contextlib.suppress(ProcessLookupError):
            allowed = os.sched_getaffinity(thread)
            if wanted := first if thread == caller else allowed - first:
                os.sched_setaffinity(thread, wanted)
                os.sched_setaffinity(thread, allowed)


def settle_allocator() -> None:
    """Start glibc's allocator in the state that a long-running program reaches.

    It raises two thresholds as it sees large blocks freed. Left alone, whether each call pays for fresh pages
    would depend on what the process had happened to free before.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    if not any(
        f"MALLOC_{key.upper()}_" in os.environ or f"malloc.{key}=" in tunables for key in FIXES_THRESHOLDS
    ):
        _call("mallopt", M_MMAP_THRESHOLD, SETTLED_MMAP_THRESHOLD)
        _call("mallopt", M_TRIM_THRESHOLD, 2 * SETTLED_MMAP_THRESHOLD)


def shift_heap(seed: int | None = None) -> None:
    """Reserve blocks of random sizes, so that forks of one server do not share their arrays' addresses.

    Alignment and cache conflicts would otherwise be the same in all, and no interval would show their effect.
    """
    draw = random.Random(seed)
    for power in range(5, 21):
        _call("malloc", ctypes.c_size_t(draw.randrange(1 << power, 2 << power)))


def trim() -> None:
    """Give freed memory back, so that it does not count as in use."""
    _call("malloc_trim", 0)
