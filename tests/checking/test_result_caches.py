"""Telling a cache of results from a noisy machine, on a simulated clock."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from mlbench.worker import Mismatch
from mlbench.worker.rechecks import probes

# A trial is one call on new values, and two repeats.
CALLS = range(3 * probes.MOST_TRIALS)


def probe(seconds):
    """The call with each index takes `seconds(index)`."""
    spent, index = [], itertools.count()

    def timed(_):
        spent.append(seconds(next(index)))
        return None, spent[-1]

    runtime = SimpleNamespace(job=SimpleNamespace(array=lambda _: np.ones(2)), wait=lambda _: None)
    caller = SimpleNamespace(runtime=runtime, args=tuple, timed=timed)
    probes.require_recomputed(caller, {"x": "float32"})
    return len(spent)


@pytest.mark.parametrize("quiet", [1, 2, 4, 5])
def test_one_quiet_moment_on_a_busy_machine_is_no_cache(quiet):
    assert probe(lambda index: 0.002 if index == quiet else 0.007) < len(CALLS)


@pytest.mark.parametrize("start", CALLS[::4])
def test_a_cache_is_found_though_a_burst_slows_its_hits(start):
    def seconds(index):
        return (0.0001 if index % 3 else 0.002) + 0.005 * (start <= index < start + 4)

    with pytest.raises(Mismatch, match="remembers its result"):
        probe(seconds)
