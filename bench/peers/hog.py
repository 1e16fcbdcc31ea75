"""A bad neighbour: bursts of arithmetic and memory traffic on one core, about half of the time."""

import random
import time

import numpy as np

MEAN_BURST_SECONDS = 0.3

source = np.ones(64 << 20, np.uint8)
destination = np.empty_like(source)
small = np.ones(1 << 14)
while True:
    end = time.monotonic() + random.expovariate(1 / MEAN_BURST_SECONDS)
    while time.monotonic() < end:
        np.copyto(destination, source)
        for _ in range(50):
            np.sin(small)
    time.sleep(random.expovariate(1 / MEAN_BURST_SECONDS))
