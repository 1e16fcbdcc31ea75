"""Holding the results of later calls against those of the calls that the controller checks.

A result that is equal to the last bit needs no judge. Of the others, the furthest off goes to the controller.
"""

from __future__ import annotations

import math
import random
import time
from dataclasses import replace
from typing import Any, Mapping

import numpy as np

from mlbench.worker.measuring import memory
from mlbench.worker.messages import STATED, Deviation, load_arrays, save_arrays
from mlbench.worker.rechecks.caller import Arrays, Caller, equal

Paths = Mapping[str, str]


class Watch:
    def __init__(self, caller: Caller, expected: Paths, share: float) -> None:
        """`expected` are the results on the job's values. `share` limits the time spent on timed calls."""
        self.caller, self.share = caller, share
        # By the name of a set of values.
        self._expected = {STATED: expected}
        self._deviations: dict[str, Deviation] = {}
        self._checked: dict[str, int] = {}
        # What `look` has cost.
        self._spent, self.page_faults = 0.0, 0

    def is_due(self, timed_seconds: float) -> bool:
        """Whether to look at the next slice's last result, given the time in slices so far."""
        return self.share > 0 and self._spent <= self.share * timed_seconds

    def look(self, result: Any, args: tuple[Any, ...]) -> None:
        start, faults = time.perf_counter(), memory.page_faults()
        self.hold(self.caller.read(result, args))
        self._spent += time.perf_counter() - start
        self.page_faults += memory.page_faults() - faults

    def hold(self, found: Arrays) -> None:
        """Check the results of one call on the job's values."""
        self._hold(STATED, found, self._load(STATED))

    def repeat(self, others: Mapping[str, tuple[Paths, Paths]], calls: int, seconds: float) -> None:
        """Check a run of consecutive calls. `others` has the inputs and results of further sets of values.

        The sets come in random order, so that neither an earlier result nor memory that held one will do.
        """
        caller, args = self.caller, {STATED: self.caller.program.args}
        for name, (inputs, results) in others.items():
            args[name], self._expected[name] = caller.args(load_arrays(inputs)), results
        expected = {name: self._load(name) for name in args}
        for name in others if caller.program.reset else ():
            self._look_for_kept_result(name, args, expected)
        order, end, last = random.Random(0), time.perf_counter() + seconds, None
        for count in range(calls):
            if count >= len(args) and time.perf_counter() > end:
                break
            name = list(args)[-1 - count] if count < len(args) else order.choice(list(args))
            if name != last:
                # A module's buffers may follow the values that it has seen, as a quantizer's range does.
                caller.reset()
            result, last = caller.call(args[name]), name
            found, first = caller.read(result, args[name]), name not in self._deviations
            if not self._hold(name, found, expected[name]) and first:
                caller.require_finished(result, args[name], found)
            del result

    def _look_for_kept_result(
        self, name: str, args: Mapping[str, tuple[Any, ...]], expected: Mapping[str, Arrays]
    ) -> None:
        """Restoring the buffers between two sets of values would hide a result that is kept in one."""
        unrestored = Caller(self.caller.runtime, self.caller.program, resets=False)
        unrestored.reset()
        unrestored.call(args[STATED])
        found = unrestored.results(args[name])
        if equal(found, expected[STATED]):
            self._hold(name, found, expected[name])

    def deviations(self) -> dict[str, Deviation]:
        return {name: replace(each, checked=self._checked[name]) for name, each in self._deviations.items()}

    def _load(self, name: str) -> Arrays:
        """Not the weights' gradients of a training step, which no later call shows."""
        paths = self._expected[name]
        return load_arrays(
            {"loss": paths["loss"]} if any(key.startswith("update.") for key in paths) else paths
        )

    def _hold(self, name: str, found: Arrays, expected: Arrays) -> bool:
        """Returns whether the results are exactly as expected."""
        self._checked[name] = self._checked.get(name, 0) + 1
        if _outputs(found) == _outputs(expected) and equal(found, expected):
            return True
        distance, known = _distance(found, expected), self._deviations.get(name)
        alike = known is None or (known.alike and equal(found, load_arrays(known.results)))
        count = known.count + 1 if known else 1
        if known is None or distance > known.distance:
            known = Deviation(save_arrays(found, self.caller.runtime.job.folder), distance)
        self._deviations[name] = replace(known, count=count, alike=alike)
        return False


def _outputs(arrays: Arrays) -> int:
    return sum(name.startswith("out.") for name in arrays)


def _distance(found: Arrays, expected: Arrays) -> float:
    """The largest difference of a value, relative to its own size plus the median size in its array."""
    if _outputs(found) != _outputs(expected):
        return math.inf
    largest = 0.0
    for name, array in found.items():
        if name not in expected or array.shape != expected[name].shape:
            return math.inf
        differs = (array != expected[name]) & ((array == array) | (expected[name] == expected[name]))
        if differs.any():
            mine, theirs = array[differs].astype(np.float64), expected[name][differs].astype(np.float64)
            with np.errstate(all="ignore"):
                errors = np.abs(mine - theirs) / (np.abs(theirs) + (np.median(np.abs(theirs)) or 1.0))
            largest = max(largest, float(np.nan_to_num(errors, nan=math.inf, posinf=math.inf).max()))
    return largest
