"""Timing each call by itself, for a program that has `before_call` or `clock`."""

from __future__ import annotations

import itertools
import time
from typing import Any, Callable, Sequence

from mlbench.worker import Program
from mlbench.worker.measuring import memory


def before_call(program: Program, wait: Callable[[Any], None], args: tuple[Any, ...]) -> None:
    if program.before_call:
        program.before_call(*args)
        wait(())


class Apart:
    """A `timing.Loop` whose stopwatch stands still between calls."""

    def __init__(
        self, program: Program, wait: Callable[[Any], None], rotation: Sequence[tuple[Any, ...]] = ()
    ) -> None:
        self.program, self.wait, self.turns = program, wait, itertools.cycle(rotation or [program.args])
        # What `before_call` has cost so far.
        self.untimed, self.page_faults = 0.0, 0

    def __call__(self, calls: int, look: Callable[..., None] | None = None) -> float:
        return sum(self._one(look if left == 1 else None) for left in range(calls, 0, -1))

    def _one(self, look: Callable[..., None] | None) -> float:
        program, wait, clock, args = self.program, self.wait, time.perf_counter, next(self.turns)
        call = program.call
        if program.before_call:
            start, faults = clock(), memory.page_faults()
            before_call(program, wait, args)
            self.page_faults += memory.page_faults() - faults
            self.untimed += clock() - start
        start = clock()
        result = call(*args)
        wait(result)
        own = program.clock(result) if program.clock else None
        if look:
            stopped = clock()
            look(result, args)
            start += clock() - stopped
        # As in the plain loop, freeing a result is part of a call's time.
        del result
        seconds = clock() - start
        return seconds if own is None else own


def spent(loop: Callable[..., float]) -> tuple[float, int]:
    """The seconds and the page faults of all that a loop has left out so far."""
    return (loop.untimed, loop.page_faults) if isinstance(loop, Apart) else (0.0, 0)
