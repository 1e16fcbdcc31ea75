"""The wall time from a new interpreter, or a new kernel's first cell, to a checked ratio of two lambdas."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from jupyter_client.manager import run_kernel

from bench.common import Row

RUNS, TARGET_SECONDS = 5, 5.0
SOURCE = """
import numpy as np
import mlbench

x = np.random.default_rng(0).standard_normal((256, 256))
archive = mlbench.benchmark({"old": lambda x: x**3, "new": lambda x: x * x * x}, inputs={"x": x})
print(archive)
ratio = archive.records[1].ratio
assert ratio.checked and ratio.low <= ratio.value <= ratio.high
"""


def in_script() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", SOURCE], check=True, capture_output=True)
    return time.perf_counter() - start


def in_kernel() -> float:
    with run_kernel(stderr=subprocess.DEVNULL) as kernel:
        start = time.perf_counter()
        reply = kernel.execute_interactive(SOURCE, output_hook=lambda _: None)["content"]
        if reply["status"] != "ok":
            raise RuntimeError(f"{reply['ename']}: {reply['evalue']}")
        return time.perf_counter() - start


def rows() -> Iterator[Row]:
    for where, measure in ("a script", in_script), ("a Jupyter kernel", in_kernel):
        seconds = [measure() for _ in range(RUNS)]
        yield Row(
            f"wall time to a checked ratio of two lambdas from {where}, imports included",
            f"{statistics.median(seconds):.1f} s, at most {max(seconds):.1f} s in {RUNS} runs",
            "",
            f"under {TARGET_SECONDS:.0f} s",
            max(seconds) < TARGET_SECONDS,
        )
