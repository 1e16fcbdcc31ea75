from itertools import repeat

import numpy as np
from threadpoolctl import threadpool_limits

from bench.by_hand import normal

use_threads = threadpool_limits


def matmul(size):
    x, y, product = normal(size, size), normal(size, size), np.matmul

    def loop(calls):
        for _ in repeat(None, calls):
            product(x, y)

    return loop
