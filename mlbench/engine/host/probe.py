"""A fixed piece of work whose time shows how fast the machine is just now.

Archives are compared through it, so the work must never change. It is part arithmetic and part memory
traffic, and uses no threads and no BLAS, which an upgrade would change.
"""

import functools
import statistics
import time

import numpy as np

REPEATS = 5


@functools.cache
def _arrays() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.ones(4096, np.float64), np.ones(1 << 20, np.float32), np.ones(1 << 20, np.float32)


def seconds() -> float:
    small, source, destination = _arrays()
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        for _ in range(200):
            np.multiply(small, small, out=small)
        np.copyto(destination, source)
        np.copyto(source, destination)
        times.append(time.perf_counter() - start)
    return statistics.median(times)
