"""The CPUs, cache and memory that this process may use."""

import functools
import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import psutil

CPUS = Path("/sys/devices/system/cpu")
PROCESS = Path("/proc/self")
# Taken as the last-level cache where the system does not tell.
LARGE_CACHE = 128 << 20


def read(path: Path) -> str:
    """A file of /sys or /proc, or nothing on a system without it."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""


def has_bfloat16() -> bool:
    """Whether the CPU multiplies in it. Without that, every product is converted first."""
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(read(Path("/proc/cpuinfo")).split())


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
    return max(1, math.floor(min([len(allowed_cpus()), *_quotas()])))


def _quotas() -> Iterator[float]:
    """In CPUs. No limit is written as `max` in version 2 of control groups, and as -1 in version 1."""
    for group in _groups("cpu"):
        both = read(group / "cpu.max").split()
        quota, period = both or (read(group / "cpu.cfs_quota_us"), read(group / "cpu.cfs_period_us"))
        if quota.isdigit():
            yield int(quota) / int(period)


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
    for group in _groups("memory"):
        stat = dict(re.findall(r"^(\w+) (\d+)$", read(group / "memory.stat"), re.MULTILINE))
        # The page cache does not count, since it gives way.
        used = int(stat.get("anon") or stat.get("total_rss") or 0)
        limits = (
            read(group / "memory.max"),
            # Version 1 writes no limit as a huge number. It also tells of groups that a container cannot see.
            read(group / "memory.limit_in_bytes"),
            stat.get("hierarchical_memory_limit", ""),
        )
        free = min([free, *(int(limit) - used for limit in limits if limit.isdigit())])
    return free


@functools.cache
def _groups(controller: str) -> list[Path]:
    """The folders of this process's control group for "cpu" or "memory", and of the groups above it."""
    rows = [line.split(":", 2) for line in read(PROCESS / "cgroup").splitlines()]
    paths = {name: Path(path) for _, names, path in rows for name in names.split(",")}
    # Version 2, which has no name here, holds the controllers that no hierarchy of version 1 has taken.
    name = controller if controller in paths else ""
    groups = []
    for root, mount in _mounts(name) if name in paths else ():
        # A container is given its own group as the whole mount, but may be told the host's path for it.
        inside = paths[name].is_relative_to(root) and ".." not in paths[name].relative_to(root).parts
        own = paths[name].relative_to(root) if inside else Path()
        groups += [mount / group for group in (own, *own.parents)]
    return groups


def _mounts(controller: str) -> Iterator[tuple[Path, Path]]:
    """For each mount of a controller's hierarchy ("" for version 2): the group at its top, and its folder."""
    for line in read(PROCESS / "mountinfo").splitlines():
        fields = line.split(" ")
        kind, options = fields[-3], fields[-1].split(",")
        if (kind == "cgroup" and controller in options) if controller else kind == "cgroup2":
            # Spaces and backslashes are written in octal.
            root, mount = (re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), f) for f in fields[3:5])
            yield Path(root), Path(mount)


def cache_bytes(device: str) -> int:
    """As much as the device's last-level cache holds, or more."""
    return (device == "cpu" and last_level_cache()) or LARGE_CACHE
