"""`mlbench doctor`: the backends, their versions and devices, and this machine's noise."""

import argparse
import functools
import sys

from mlbench import __version__
from mlbench.cli.terminal import columns
from mlbench.core import backends, scratch
from mlbench.engine.calibration import operator_workload
from mlbench.engine.engine import Engine
from mlbench.engine.host import environment, locks, noise
from mlbench.engine.workers.pool import Pool
from mlbench.planning.comparisons import make_comparison
from mlbench.planning.contenders import Contender
from mlbench.results.records import Record
from mlbench.settings import Measure, Options

ONE_CALL = Options(measure=Measure(seconds=0.001, processes=1, min_slices=1, warmup_seconds=0))


def doctor_command(options: argparse.Namespace) -> int:
    names = [backends.backend(name).name for name in options.backend] or backends.registered()
    here = environment.describe([], {})
    print(f"mlbench {__version__} on Python {here['python']}, {here['os']}")
    print(
        f"{here['cpu']['model']}, {here['cpu']['usable']} usable CPUs, {here['memory_bytes'] / 2**30:.0f} GiB"
    )
    for gpu in here["gpus"]:
        print(f"GPU {gpu['index']}: {gpu['name']}, driver {gpu['driver']}")

    waiting = functools.partial(print, flush=True)
    with scratch.folder() as logs, Pool(logs) as pool:
        run = functools.partial(Engine(pool).run, waiting=waiting, calibrate=False)
        print("\nBackends", flush=True)
        relu = operator_workload("relu", {"x": (2, 2)})
        able = [name for name in names if backends.backend(name).operators != ()]
        contenders = (
            Contender({"backend": name, "device": device}) for name in able for device in _devices(name)
        )
        tried = [run(make_comparison(relu, [contender], ONE_CALL))[0] for contender in contenders]
        untried = [_untried(name) for name in names if name not in able]
        print(columns([*map(_row, tried), *untried], indent="  "))
        for name in names:
            if caveat := backends.backend(name).caveat:
                print(f"  {name}: {caveat}")
        print("\nNoise", flush=True)
        with locks.holding(locks.cpus(), waiting):
            found = noise.measure()
        matmul = operator_workload("matmul", {"x": (256, 256), "y": (256, 256)})
        _, twin = run(make_comparison(matmul, [Contender({"backend": "numpy", "tag": tag}) for tag in "ab"]))

    rows = [
        ["a fixed piece of work", f"varies in time by {found.spread:.1%}"],
        ["other programs", f"use {found.busy:.0%} of the CPUs"],
        ["two identical contenders", _twins(twin)],
    ]
    print(columns(rows, indent="  "))
    print("\nTo lower the noise")
    for line in list(noise.advice(found)) or [
        "There is nothing to change on this machine. measure=thorough gives narrower intervals."
    ]:
        print(f"  {line}")
    # A framework that is not installed is a choice; one that is there and fails is a fault.
    return int(any(record.failed and record.status != "unavailable" for record in tried))


def _devices(name: str) -> list[str]:
    """The backend's own device, and a GPU if there is one."""
    first, *others = backends.backend(name).devices
    return [first, *(["cuda"] if "cuda" in others and environment.gpus() else [])]


def _row(record: Record) -> list[str]:
    version = next(iter(record.versions.values()), "-")
    found = record.reason or f"{record.settings['threads']} threads, output checked"
    return [record.backend, version, str(record.settings["device"]), record.status, found]


def _untried(name: str) -> list[str]:
    backend = backends.backend(name)
    if not backends.installed(name):
        return [
            name,
            "-",
            backend.devices[0],
            "unavailable",
            backend.missing(sys.executable, "It is missing"),
        ]
    return [name, "-", backend.devices[0], "installed", "not tried, since it runs only whole models"]


def _twins(twin: Record) -> str:
    if (ratio := twin.ratio) is None:
        return f"could not be timed: {twin.reason}"
    return f"ratio {ratio.value:.3f} (ideally 1), 95% interval {ratio.low:.3f} to {ratio.high:.3f}"
