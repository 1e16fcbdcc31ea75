"""Large sweeps: planning them, showing them, and the controller's memory and files while it runs one."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench.common import Row, experiment, peer

EXPERIMENT = """
params: {size: 8}
benchmarks:
  small: {op: matmul, inputs: {x: [size, 8], y: [8, 8]}}
"""
MB = 1e6
LONG_SWEEP = 2000
# Growth below this, between a tenth of the way and the end, counts as flat.
FLAT_BYTES = 5 * MB


def rows() -> Iterator[Row]:
    name = experiment("small", EXPERIMENT)

    def cases(count: int) -> list[str]:
        return [name, "backend=numpy", "tag=a,b", f"size=range(1,{count // 2 + 1})"]

    yield _growth("`plan` of 10,000 cases", ["plan", *cases(1000)], ["plan", *cases(10_000)])
    _cost([*cases(2), "out=one"])
    yield _growth("`show` of 10,000 records", ["show", _repeated(1000)], ["show", _repeated(10_000)])
    yield _long_sweep(cases(LONG_SWEEP))


def _start(words: list[str]) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen([sys.executable, "-m", "mlbench", *words], stdout=quiet, stderr=quiet)


def _cost(words: list[str]) -> tuple[float, float]:
    """A command's seconds and peak bytes."""
    seconds, size = peer("cost.py", sys.executable, "-m", "mlbench", *words).split()
    return float(seconds), float(size)


def _growth(what: str, small: list[str], large: list[str]) -> Row:
    (few_seconds, few_bytes), (seconds, size) = _cost(small), _cost(large)
    return Row(
        what,
        f"{seconds:.1f} s, {size / MB:.0f} MB",
        f"of 1,000: {few_seconds:.1f} s, {few_bytes / MB:.0f} MB",
        "5 s, 300 MB, linear",
        seconds <= min(5, 10 * few_seconds) and size <= min(300 * MB, 10 * few_bytes),
    )


def _repeated(count: int) -> str:
    """An archive in which one real comparison stands for many workloads."""
    folder = Path(shutil.copytree("one", f"records{count}"))
    pair = (folder / "results.jsonl").read_text().splitlines()
    first, second = map(json.loads, pair)
    with open(folder / "results.jsonl", "w") as file:
        for size in range(count // 2):
            own = {"workload": f"w{size}", "axes": {"size": size}}
            print(json.dumps({**first, **own, "id": f"a{size}"}), file=file)
            ratio = {**second["ratio"], "baseline": f"a{size}"}
            print(json.dumps({**second, **own, "id": f"b{size}", "ratio": ratio}), file=file)
    return str(folder)


def _long_sweep(words: list[str]) -> Row:
    controller = _start([*words, "measure=quick", "measure.seconds=0.003", "out=long"])
    process, results, readings = psutil.Process(controller.pid), Path("long/results.jsonl"), []
    while controller.poll() is None:
        done = results.read_bytes().count(b"\n") if results.exists() else 0
        # The end is left out, where the archive is read back for its table.
        if LONG_SWEEP / 10 <= done < LONG_SWEEP - 50:
            readings.append((process.memory_info().rss, process.num_fds()))
        time.sleep(0.5)
    if controller.returncode:
        raise RuntimeError("the long sweep failed")
    fifth = len(readings) // 5
    (early_bytes, early_files), (size, files) = (
        map(max, zip(*part, strict=True)) for part in (readings[:fifth], readings[-fifth:])
    )
    return Row(
        f"the controller late in a sweep of {LONG_SWEEP:,} cases",
        f"{size / MB:.0f} MB, {files} open files",
        f"early in it: {early_bytes / MB:.0f} MB, {early_files} open files",
        "flat",
        size - early_bytes < FLAT_BYTES and files <= early_files + 2,
    )
