"""Ending the processes that have left a worker's process group, as daemons do. It takes Linux.

A worker and its server both adopt orphans. So whatever a worker has started stays its descendant while it
lives, and then becomes a child of the server, which ends it.
"""

from __future__ import annotations

import contextlib
import glob
import os
import signal
from typing import Collection


def children() -> set[int]:
    if lists := glob.glob("/proc/self/task/*/children"):
        return {int(pid) for path in lists for pid in _read(path).split()}
    # Not every kernel keeps those lists. In `stat`, the parent is the second field after the name.
    own = [str(os.getpid()).encode()]
    paths = glob.glob("/proc/[0-9]*/stat")
    return {int(path.split("/")[2]) for path in paths if _read(path).rpartition(b")")[2].split()[1:2] == own}


def end(spared: Collection[int] = ()) -> None:
    """End this process's other children, and then theirs, which it adopts in turn."""
    passed = set(spared)
    while found := children() - passed:
        killed = set(filter(_kill, found))
        passed |= found - killed
        for pid in killed:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def _kill(pid: int) -> bool:
    try:
        # This raises unless it is our child, whose id no other process can get until we have waited for it.
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return False
    return True


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""
