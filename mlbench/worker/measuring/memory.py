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
        self.before, self.mapped = _status(), _mapped_files()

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
        added = now["VmHWM"] - self.before["VmRSS"] - code + _resident_data(_mapped_files() - self.mapped)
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


def _mapped_files() -> set[str]:
    """Those that are no libraries, which have executable parts."""
    try:
        with open("/proc/self/maps", errors="replace") as file:
            rows = [line.split(maxsplit=5) for line in file if "/" in line]
    except OSError:
        return set()
    return {row[5] for row in rows} - {row[5] for row in rows if "x" in row[1]}


def _resident_data(files: set[str]) -> int:
    """Runtimes map a model's weights from its file, and the kernel counts those pages along with code."""
    total, counts = 0, False
    if files:
        with open("/proc/self/smaps", errors="replace") as smaps:
            for row in (line.split(maxsplit=5) for line in smaps):
                if not row[0].endswith(":"):
                    # A shared mapping that can be written is shared memory, which is counted already.
                    counts = row[-1] in files and row[1] != "rw-s"
                elif counts and row[0] in ("Rss:", "Anonymous:"):
                    total += int(row[1]) * (1024 if row[0] == "Rss:" else -1024)
    return total


def _status() -> dict[str, int]:
    wanted = ("VmHWM", "VmRSS", "RssFile", "RssAnon")
    try:
        with open("/proc/self/status") as file:
            rows = [line.split() for line in file if line.startswith(wanted)]
    except OSError:
        return {}
    return {name[:-1]: int(kilobytes) * 1024 for name, kilobytes, _ in rows} if len(rows) == 4 else {}
