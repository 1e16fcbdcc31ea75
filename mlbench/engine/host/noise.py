"""How noisy the machine is, and what would make it less so."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from mlbench.engine.host import machine, probe

WATCH_SECONDS = 2.0
# Shares of the CPUs' time from which other work, or other guests of the host, are worth a remark.
BUSY = 0.05
STOLEN = 0.005
# The probe's spread beyond which the machine's own speed is called unsteady.
UNSTEADY = 0.1


@dataclass(frozen=True)
class Noise:
    # The range that holds the middle 80% of the probe's times, as a share of their median.
    spread: float
    # Shares of the usable CPUs' time.
    busy: float
    stolen: float


def measure() -> Noise:
    cpus = machine.allowed_cpus()
    shares = psutil.cpu_times_percent(WATCH_SECONDS / 2, percpu=True)
    ours = [shares[cpu] for cpu in cpus if cpu < len(shares)]
    busy = np.mean([share.user + share.system for share in ours]) / 100

    # A host can steal time only from a CPU that has work, so this is read while the probe runs.
    before, start, times = psutil.cpu_times(), time.monotonic(), []
    while time.monotonic() - start < WATCH_SECONDS:
        times.append(probe.seconds())
    stolen = (getattr(psutil.cpu_times(), "steal", 0) - getattr(before, "steal", 0)) / WATCH_SECONDS
    low, middle, high = np.percentile(times, [10, 50, 90])
    return Noise(float((high - low) / middle), float(busy), stolen)


def advice(found: Noise) -> Iterator[str]:
    """What would lower the noise, the likeliest first."""
    if found.busy > BUSY:
        yield (
            f"Other programs use {found.busy:.0%} of these CPUs. Stop them, or give mlbench CPUs of its own "
            "with `taskset`. threads=1 suffers least from them."
        )
    if found.stolen > STOLEN:
        yield (
            f"Other virtual machines on this host take {found.stolen:.1%} of the CPU time. Use a dedicated "
            "instance."
        )
    elif found.spread > UNSTEADY:
        yield (
            "The speed of the CPU varies from moment to moment. Ratios within one sweep allow for that, "
            "but times from different sweeps do not. Run old and new in one sweep, and use `mlbench "
            "compare --by`."
        )
    cpu = machine.CPUS / f"cpu{machine.allowed_cpus()[0]}"
    if (governor := machine.read(cpu / "cpufreq/scaling_governor")) not in ("", "performance"):
        yield f"The CPU's governor is {governor}. Set it with: cpupower frequency-set -g performance"
    if (
        "0" in machine.read(machine.CPUS / "intel_pstate/no_turbo")
        or machine.read(machine.CPUS / "cpufreq/boost") == "1"
    ):
        yield "Turbo is on, so the clock follows the chip's temperature. Turn it off for steady times."
    if machine.read(machine.CPUS / "smt/active") == "1":
        yield (
            "Hyper-threading is on, so threads may share a core. With "
            f"threads={psutil.cpu_count(logical=False)} or fewer, each has its own."
        )
    if machine.default_threads() < len(machine.allowed_cpus()):
        yield "A CPU quota throttles this container in bursts. Give it whole CPUs (a cpuset) instead."
    if (
        len(list(Path("/sys/devices/system/node").glob("node[0-9]*"))) > 1
        and len(machine.allowed_cpus()) == os.cpu_count()
    ):
        yield "Memory is split among NUMA nodes. Stay on one with: numactl -N 0 -m 0 mlbench ..."
