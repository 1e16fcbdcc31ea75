"""`mlbench doctor`: the backends, their versions and devices, and this machine's noise."""

import argparse
import tempfile
from pathlib import Path

from mlbench import __version__, backends
from mlbench.cli.text import columns
from mlbench.results.records import Record
from mlbench.running import checkup
from mlbench.running.comparison.runner import Runner
from mlbench.running.host import environment, locks, machine
from mlbench.running.workers.pool import Pool


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "mlbench doctor",
        description="Try each backend, measure this machine's noise and say what would lower it.",
    )
    parser.add_argument("backend", nargs="*", help="the backends to try (default: all)")
    names = [backends.backend(name).name for name in parser.parse_args(argv).backend] or backends.registered()

    here = environment.describe([], {})
    print(f"mlbench {__version__} on Python {here['python']}, {here['os']}")
    print(
        f"{here['cpu']['model']}, {here['cpu']['usable']} usable CPUs, {here['memory_bytes'] / 2**30:.0f} GiB"
    )
    for gpu in here["gpus"]:
        print(f"GPU {gpu['index']}: {gpu['name']}, driver {gpu['driver']}")

    cpus = [f"cpu{cpu}" for cpu in machine.allowed_cpus()]
    with (
        locks.holding(cpus, lambda: print("Waiting for another mlbench process that is using these CPUs.")),
        tempfile.TemporaryDirectory(prefix="mlbench-") as logs,
        Pool(Path(logs)) as pool,
    ):
        runner = Runner(pool)
        print("\nBackends", flush=True)
        tried = [record for name in names for record in checkup.try_backend(runner, name)]
        print(columns([_row(record) for record in tried], indent="  "))
        for name in names:
            if caveat := backends.backend(name).caveat:
                print(f"  {name}: {caveat}")
        print("\nNoise", flush=True)
        noise, twin = checkup.noise(), checkup.identical_twins(runner)

    rows = [
        ["a fixed piece of work", f"varies by {noise.spread:.1%}"],
        ["other programs", f"use {noise.busy:.0%} of the CPUs"],
        ["two identical contenders", _twins(twin)],
    ]
    print(columns(rows, indent="  "))
    print("\nTo lower it")
    for line in list(checkup.advice(noise)) or [
        "Nothing was found. measure=thorough narrows intervals further."
    ]:
        print(f"  {line}")
    # A framework that is not installed is a choice; one that is there and fails is a fault.
    return int(any(record.failed and record.status != "unavailable" for record in tried))


def _row(record: Record) -> list[str]:
    version = next(iter(record.versions.values()), "-")
    found = record.reason or f"{record.settings['threads']} threads, output checked"
    return [record.backend, version, str(record.settings["device"]), record.status, found]


def _twins(twin: Record) -> str:
    if twin.ratio is None:
        return f"could not be timed: {twin.reason}"
    return f"ratio {twin.ratio.value:.3f}, 95% interval {twin.ratio.low:.3f} to {twin.ratio.high:.3f}"
