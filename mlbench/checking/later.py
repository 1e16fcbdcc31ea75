"""Judging the results of later calls, and of calls on new values, beside those of the checked call."""

from collections.abc import Callable

import numpy as np

from mlbench.checking import closeness, tolerances
from mlbench.checking.results import Results
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.worker.rechecks.caller import equal

# The tolerances suit one draw of the inputs. Honest rounding that came near one may pass it on the next.
SLACK = 2
# Rounding carries up to this share of values over a step, as in a threshold or an argmax.
ISOLATED = 0.01
# Where two results differ in a sample of this many values, the rest need not be read.
SAMPLE = 4096


def is_wrong(verdict: Verdict) -> bool:
    """Whether it fails by more than chance can explain."""
    near = verdict.error is not None and verdict.error <= SLACK * (verdict.tolerance or 0)
    return bool(verdict.problem) and not near


def is_isolated(verdict: Verdict, found: Evidence) -> bool:
    """Whether no more is wrong than a few values."""
    if verdict.share:
        return verdict.share <= ISOLATED
    shares = [np.mean(~np.isfinite(a)) for name, a in found.items() if name.startswith("out.") and a.size]
    return 0 < float(max(shares, default=0)) <= ISOLATED


def difference(found: Evidence, own: Results) -> str | None:
    """How the results of one call differ from those that the same contender gave for another, if they do."""
    expected = {
        name: array for name, array in own.evidence.items() if name in found or name.startswith("out.")
    }
    if expected.keys() == found.keys() and equal(found, expected):
        return None
    verdict = _compared(found, expected, own)
    return (
        verdict.problem.replace("its peer", "the other call")
        if verdict.problem and is_wrong(verdict)
        else None
    )


def would_pass(own: Results, other: Callable[[str, np.ndarray], np.ndarray]) -> bool:
    """Whether the check would accept `other(name, array)` in place of each of its results."""
    given = {name: array for name, array in own.evidence.items() if name.startswith(("out.", "grad."))}
    instead = {name: other(name, array) for name, array in given.items()}
    if "out.0" not in given or any(instead[name].shape != array.shape for name, array in given.items()):
        return False
    samples = (
        {"out.0": each["out.0"].flat[:: max(1, given["out.0"].size // SAMPLE)]} for each in (instead, given)
    )
    return (
        not is_wrong(_compared(next(samples), next(samples), own))
        and not _compared(instead, given, own).problem
    )


def _compared(found: Evidence, expected: Evidence, own: Results) -> Verdict:
    case = own.case
    return closeness.between_peers(
        found, expected, [tolerances.precision(case.settings)], case.definition.tolerance
    )
