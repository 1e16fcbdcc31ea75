"""The CPUs, cache and memory that this process may use."""

import functools
import math
import os
from collections import Counter
from pathlib import Path

import psutil

CPUS = Path("/sys/devices/system/cpu")
CGROUP = Path("/sys/fs/cgroup")
# Taken as the last-level cache where the system does not tell.
LARGE_CACHE = 128 << 20


def read(path: Path) -> str:
    """A file of /sys or /proc, or nothing on a system without it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def allowed_cpus() -> list[int]:
    """In the order that `threads=N` takes them: one per core before any core's second thread."""
    cpus = sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))
    taken: Counter[str] = Counter()
    rank = {}
    for cpu in cpus:
        rank[cpu] = taken[_core(cpu)]
        taken[_core(cpu)] += 1
    return sorted(cpus, key=rank.__getitem__)


@functools.cache
def _core(cpu: int) -> str:
    return read(CPUS / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu)


def default_threads() -> int:
    """Every allowed CPU, or as many as a container's CPU quota allows: more would be throttled."""
    quotas = [quota / period for quota, period in _limits("cpu.max")]
    return max(1, math.floor(min([len(allowed_cpus()), *quotas])))


def last_level_cache() -> int | None:
    """In bytes, summed over the caches that the allowed CPUs use."""
    sizes = {}
    for cpu in allowed_cpus():
        levels = sorted(CPUS.glob(f"cpu{cpu}/cache/index*"), key=lambda index: read(index / "level"))
        if levels and (size := read(levels[-1] / "size")).endswith("K"):
            sizes[read(levels[-1] / "shared_cpu_list")] = int(size[:-1]) * 1024
    return sum(sizes.values()) or None


def free_memory() -> int:
    """What new processes could take, within the limit of a container or a cluster job."""
    free = psutil.virtual_memory().available
    for group in _groups():
        limit, stat = read(group / "memory.max"), read(group / "memory.stat").split()
        if limit.isdigit() and "anon" in stat:
            free = min(free, int(limit) - int(stat[stat.index("anon") + 1]))
    return free


def _limits(name: str) -> list[tuple[int, ...]]:
    rows = (read(group / name).split() for group in _groups())
    return [tuple(map(int, row)) for row in rows if row and row[0].isdigit()]


@functools.cache
def _groups() -> list[Path]:
    """This process's control group (version 2) and those above it."""
    for line in read(Path("/proc/self/cgroup")).splitlines():
        if line.startswith("0::"):
            own = CGROUP / line[3:].lstrip("/")
            return [group for group in (own, *own.parents) if group.is_relative_to(CGROUP)]
    return []


def cache_bytes(device: str) -> int:
    """As much as the device's last-level cache holds, or more."""
    return (device == "cpu" and last_level_cache()) or LARGE_CACHE
