"""Calling a prepared program on other values than the job's, and reading the results."""

from __future__ import annotations

import contextlib
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping

import numpy as np

from mlbench.worker import Job, Mismatch, Program, Runtime, leaves
from mlbench.worker.measuring import apart
from mlbench.worker.messages import for_users

Arrays = Mapping[str, np.ndarray]

# How long a result is given to change after its call has returned: longer if the code has threads in Python.
PAUSE_SECONDS, THREADED_PAUSE_SECONDS = 0.002, 0.1


@dataclass(frozen=True)
class JobOnOtherValues(Job):
    values: Arrays = field(default_factory=dict)

    def array(self, name: str) -> np.ndarray:
        return np.array(self.values[name]) if name in self.values else super().array(name)


def equal(found: Arrays, expected: Arrays) -> bool:
    """Whether every array that was found is exactly as expected."""
    return all(name in expected and _equal(array, expected[name]) for name, array in found.items())


def _equal(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and (np.array_equal(a, b) or bool(((a == b) | ((a != a) & (b != b))).all()))


class Caller:
    """For a program that has `read`."""

    def __init__(self, runtime: Runtime, program: Program, resets: bool) -> None:
        """With `resets`, a call depends on state that `Program.reset` puts back first."""
        self.runtime, self.program, self.resets = runtime, program, resets

    def args(self, values: Arrays) -> tuple[Any, ...]:
        """Arguments in new memory, with these values in place of the job's."""
        assert self.program.fresh_args is not None
        job = self.runtime.job
        self.runtime.job = JobOnOtherValues(**vars(job), values=values)
        try:
            return self.program.fresh_args()
        finally:
            self.runtime.job = job

    @contextlib.contextmanager
    def overwritten(self, values: Arrays) -> Iterator[tuple[Any, ...]]:
        """The timed arguments themselves with these values, or new ones where tensors cannot be changed.

        Code that knows its inputs by their identity or address sees no difference.
        """
        args = self.args(values)
        if not self._overwrite(args):
            yield args
            return
        del args
        try:
            yield self.program.args
        finally:
            self._overwrite(self.args({}))

    def _overwrite(self, args: tuple[Any, ...]) -> bool:
        pairs = zip(leaves(self.program.args), leaves(args))
        return all(old is new or self.runtime.overwrite(old, new) for old, new in pairs)

    def call(self, args: tuple[Any, ...]) -> Any:
        return self.timed(args)[0]

    def timed(self, args: tuple[Any, ...]) -> tuple[Any, float]:
        """A call's result and its seconds."""
        if self.resets:
            self.reset()
        apart.before_call(self.program, self.runtime.wait, args)
        start = time.perf_counter()
        result = self.program.call(*args)
        self.runtime.wait(result)
        return result, time.perf_counter() - start

    def reset(self) -> None:
        if self.program.reset:
            self.program.reset()

    def read(self, result: Any, args: tuple[Any, ...]) -> Arrays:
        assert self.program.read is not None
        return self.program.read(result, args)

    def results(self, args: tuple[Any, ...]) -> Arrays:
        return self.read(self.call(args), args)

    def require_finished(self, result: Any, args: tuple[Any, ...], found: Arrays) -> None:
        """`found` was read as soon as the call returned. Nothing may write to the result after that."""
        time.sleep(THREADED_PAUSE_SECONDS if threading.active_count() > 1 else PAUSE_SECONDS)
        for name, array in self.read(result, args).items():
            if not equal({name: array}, found):
                raise Mismatch(
                    f"it returns before its work is done: {for_users(name)} changed after the call had "
                    "returned. Wait for the thread or stream that computes it"
                )
