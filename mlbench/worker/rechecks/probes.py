"""Further calls on the job's values, or nearly those."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Mapping

import numpy as np

from mlbench.worker import FLOATS, Mismatch, Program, Runtime, values
from mlbench.worker.messages import Inspection, load_arrays, save_arrays
from mlbench.worker.rechecks.caller import Arrays, Caller, equal

# Code remembers results if new values take this much longer than the same values again: both
# the fastest calls of each, and those of most trials.
REMEMBERED_FACTOR, REMEMBERED_SECONDS = 2.0, 20e-6
MOST_TRIALS = 12
# One trial may clear a call as long as this. An interrupt could decide that of a shorter one.
LONG_CALL_SECONDS = 0.02
# The relative step at which a gradient's roughness is taken: well above rounding, and far below curvature.
ROUGHNESS_STEP = {"float64": 1e-4, "float32": 1e-3, "float16": 1e-2, "bfloat16": 4e-2}


def extend(inspection: Inspection, runtime: Runtime, program: Program, folder: str) -> Inspection:
    """Find out how later calls can be checked, and how smooth the gradients are."""
    if runtime.settings.mode == "train" and program.reset:
        return replace(inspection, rechecked=True, resets=True)
    caller, checked = Caller(runtime, program, resets=False), load_arrays(inspection.evidence)
    varies = False
    if program.users_inputs is not None or program.may_keep_state:
        varies = not equal(caller.results(program.args), checked)
    if varies and program.reset:
        caller.resets = True
        varies = not equal(caller.results(program.args), checked)
    if varies and program.may_keep_state:
        return inspection
    rough = save_arrays(roughness(caller, program.users_inputs or {}, checked), folder)
    if program.reset:
        program.reset()
        runtime.wait(())
    evidence = {**inspection.evidence, **rough}
    return replace(inspection, evidence=evidence, rechecked=True, resets=caller.resets, varies=varies)


def require_recomputed(caller: Caller, dtypes: Mapping[str, str]) -> None:
    """A cache that is keyed by the inputs' contents gives right results, so only its times show it.

    The new values differ by a few roundings. That misses any such cache, and leaves alone a plan or a
    compiled kernel for sizes that depend on the data.
    """
    job, new, again, cleared = caller.runtime.job, math.inf, math.inf, 0
    floats = {name: dtype for name, dtype in dtypes.items() if dtype in FLOATS}

    def seconds(args: tuple[Any, ...]) -> float:
        caller.runtime.wait(args)
        return caller.timed(args)[1]

    for trial in range(1, MOST_TRIALS + 1):
        moved = {
            name: values.rounded(job.array(name) * (1 - 4 * trial * values.EPSILON[dtype]), dtype)
            for name, dtype in floats.items()
        } or {name: np.roll(job.array(name), trial) for name in dtypes}
        args = caller.args(moved)
        try:
            first, repeat = seconds(args), math.inf
        except Exception:
            # Given values, such as sorted offsets or an exact mask, may be the only valid ones.
            return
        # Twice, since a cache may admit only what it has seen before.
        for _ in range(2):
            # So that all calls follow the same work, and find the CPU's caches equally cold.
            caller.args(moved)
            repeat = min(repeat, seconds(args))
        new, again = min(new, first), min(again, repeat)
        if _alike(new, again) and (trial > 1 or again > LONG_CALL_SECONDS):
            return
        # On a busy machine, the only quiet moment may have fallen on a repeat.
        cleared += _alike(first, repeat)
        if cleared >= MOST_TRIALS / 2:
            return
    raise Mismatch(
        f"it remembers its result: a call on new values takes {new / again:.3g} times as long as a repeat "
        "of that call, so the timing would measure a cache. Turn the cache off; if it holds prepared "
        "weights, prepare them in a `factory`"
    )


def _alike(new: float, again: float) -> bool:
    return new <= REMEMBERED_FACTOR * again + REMEMBERED_SECONDS


def roughness(caller: Caller, dtypes: Mapping[str, str], found: Arrays) -> dict[str, np.ndarray]:
    """For each gradient, its second difference over a small relative step, as a share of its norm.

    That is next to nothing for a smooth function. Near a kink, rounding may change a gradient by as much.
    """
    job = caller.runtime.job
    floats = {name: dtype for name, dtype in dtypes.items() if dtype in FLOATS}
    names = [name for name in found if name.startswith("grad.")]
    if not (floats and names):
        return {}
    step = max(ROUGHNESS_STEP[dtype] for dtype in (*floats.values(), job.settings.dtype))
    curves = {name: -2 * found[name].astype(np.float64) for name in names}
    for sign in (1, -1):
        moved = {
            name: values.disturbed(job.array(name), name, dtype, sign * step)
            for name, dtype in floats.items()
        }
        caller.reset()
        try:
            results = caller.results(caller.args(moved))
        except Exception:
            # The step may leave the range that the code accepts. The tolerance for kinks then applies.
            return {}
        for name in names:
            curves[name] += results[name]
    with np.errstate(all="ignore"):
        shares = {n: np.linalg.norm(curves[n]) / np.linalg.norm(found[n].astype(np.float64)) for n in names}
    return {f"roughness.{n[5:]}": np.array(math.inf if math.isnan(s) else s) for n, s in shares.items()}
