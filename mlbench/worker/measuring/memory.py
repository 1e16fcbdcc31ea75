"""The peak memory that a case adds to a started framework."""

from __future__ import annotations

import numpy as np

from mlbench.worker import Runtime, system


class Meter:
    """Make it before the case's inputs exist; `restart` it after compiling; read it after one more call."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.on_host = runtime.settings.device == "cpu"
        # A framework sets up its allocator and thread pools on first use, which is not the case's doing.
        runtime.get(runtime.put(np.zeros(1, np.float32), "float32"))
        system.trim()
        self.before = _status()

    def restart(self) -> None:
        system.trim()
        self.runtime.reset_device_peak()
        try:
            with open("/proc/self/clear_refs", "w") as file:
                file.write("5")
        except OSError:
            self.before = {}

    def peak(self) -> int | None:
        """On an accelerator, its memory. 0 if it is too small to see; None if the system does not tell."""
        if not self.on_host:
            return self.runtime.device_peak()
        if not self.before:
            return None
        now = _status()
        # After a fork, the framework's code counts as resident only once it has been run.
        code = now["RssFile"] - self.before["RssFile"]
        added = now["VmHWM"] - self.before["VmRSS"] - code
        return max(added, 0)

    def footprint(self) -> int:
        """The most host memory that this process has held of its own so far, compiling included."""
        now = _status()
        return max(0, now["VmHWM"] - now["RssFile"] - self.before["RssAnon"]) if now and self.before else 0


def resident() -> int:
    """The bytes of its own that the process holds now; 0 where the system does not tell."""
    return _status().get("RssAnon", 0)


def held() -> int:
    """The same, without what has been freed."""
    system.trim()
    return resident()


def page_faults() -> int:
    """How many fresh pages the kernel has given the process so far; 0 where it does not tell."""
    try:
        import resource
    except ImportError:
        return 0
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _status() -> dict[str, int]:
    wanted = ("VmHWM", "VmRSS", "RssFile", "RssAnon")
    try:
        with open("/proc/self/status") as file:
            rows = [line.split() for line in file if line.startswith(wanted)]
    except OSError:
        return {}
    return {name[:-1]: int(kilobytes) * 1024 for name, kilobytes, _ in rows} if len(rows) == 4 else {}
