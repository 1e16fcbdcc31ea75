"""THREADS FUNCTION...: time each for a second with torch.utils.benchmark, and print the samples as JSON."""

import json
import sys

import torch
import work
from torch.utils.benchmark import Timer

threads = int(sys.argv[1])
x, w = work.prepared(threads)
with torch.inference_mode():
    timers = [
        Timer("f(x, w)", globals={"f": getattr(work, name), "x": x, "w": w}, num_threads=threads)
        for name in sys.argv[2:]
    ]
    print(json.dumps([timer.blocked_autorange(min_run_time=1).times for timer in timers]))
