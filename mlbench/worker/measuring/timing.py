"""The timing loop, and finding out when a call has warmed up."""

from __future__ import annotations

import itertools
import math
import statistics
import time
from typing import Any, Callable, Sequence

from mlbench.worker import Program, define
from mlbench.worker.measuring.apart import Apart

# `loop(calls)` times that many calls, and returns their seconds in all.
Loop = Callable[..., float]

# Warm-up is over when its later half is no faster than this share of its earlier half.
STEADY = 0.97
FIRST_VERDICT_AFTER = 4
GROWTH_BYTES = 1 << 20
# A larger estimate of the latency is noise, and it is negligible beside a call of NO_LATENCY_SECONDS.
MOST_LATENCY, NO_LATENCY_SECONDS = 0.00025, 0.05


def loop(program: Program, wait: Callable[[Any], None], rotation: Sequence[tuple[Any, ...]] = ()) -> Loop:
    """The loop that one would write by hand: plain calls on local names, and one wait at the end.

    With a `rotation`, each call takes the next arguments from it. `loop(calls, look)` also shows the last
    call's result and arguments to `look`, with the clock stopped.
    """
    if program.clock or program.before_call:
        return Apart(program, wait, rotation)
    names = "".join(f"a{index}, " for index in range(len(program.args)))
    each = f"({names}) in islice(turns, calls - 1)" if rotation else "_ in repeat(None, calls - 1)"
    source = [
        "def timed(calls, look=None):",
        f"    call, wait, ({names}) = fixed",
        "    start = clock()",
        f"    for {each}:",
        f"        call({names})",
        f"    ({names}) = next(turns)" if rotation else "",
        f"    result = call({names})",
        "    wait(result)",
        "    if look:",
        "        stopped = clock()",
        f"        look(result, ({names}))",
        "        start += clock() - stopped",
        # Freeing a result is part of every other call's time.
        "    del result",
        "    return clock() - start",
    ]
    scope = {
        "fixed": (program.call, wait, program.args),
        "turns": itertools.cycle(rotation),
        "clock": time.perf_counter,
        "repeat": itertools.repeat,
        "islice": itertools.islice,
    }
    return define("timed", source, scope)


def latency(timed: Loop, call_seconds: float) -> float:
    """The fixed cost of a slice: launching on the device and synchronising with it."""
    if call_seconds > NO_LATENCY_SECONDS:
        return 0.0
    one, two = (min(timed(calls) for _ in range(3)) for calls in (1, 2))
    return min(max(2 * one - two, 0.0), MOST_LATENCY)


def warm_up(
    timed: Loop,
    window: float,
    limit: float,
    resident: Callable[[], int] = int,
    settled: float = 0.0,
    untimed: Callable[[], float] = float,
) -> float:
    """Call until calls stop getting faster, or for `limit` seconds. Returns the seconds of one call.

    Times are judged over windows of at least `window` seconds, each half by its best, since a disturbance
    only ever adds time. While the process's `resident` bytes still grow, calls pay for fresh pages and are
    not steady, however even their times. `settled` is the seconds of a call in earlier processes: reaching
    that, without growth, is proof enough. `untimed` gives the seconds that `timed` has left out so far,
    which count towards the windows and the limit.
    """
    calls, spent = 1, 0.0
    history: list[float] = []
    sizes: list[int] = []
    verdict_at = FIRST_VERDICT_AFTER
    while True:
        before = untimed()
        seconds = timed(calls)
        whole = seconds + (untimed() - before)
        spent += whole
        if whole < window / 2:
            calls = min(calls * 16, math.ceil(calls * window / max(whole, 1e-9)))
            history, sizes = [], []
            continue
        history.append(seconds / calls)
        sizes.append(resident())
        half = len(history) // 2
        if half and STEADY * history[-1] <= settled and sizes[-1] <= sizes[-2] + GROWTH_BYTES:
            break
        if len(history) == verdict_at:
            growing = max(sizes[half:]) > max(sizes[:half]) + GROWTH_BYTES
            best, later = min(history[:half]), history[half:]
            # One lucky call is no trend, so most of the later ones must be faster too.
            improving = min(later) <= STEADY * best and statistics.median(later) < best
            if not (growing or improving):
                break
            verdict_at *= 2
        if spent >= limit:
            break
    return min(history[half:])
