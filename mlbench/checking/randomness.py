"""Comparing random results with a peer's, by the statistics that `mlbench.worker.keras.draws` takes.

Each statistic gets a two-sample Kolmogorov-Smirnov test. That assumes no distribution, and those of a layer
that drops a few whole channels, or rotates a whole image, are far from normal.
"""

import math
from collections.abc import Iterable

import numpy as np

from mlbench.checking import closeness, tolerances
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.worker.keras.draws import STATISTICS

PREFIX = "draws."
# The chance that one statistic of two correct contenders fails. A model has a thousand statistics.
FALSE_ALARM = 1e-7
RMS = STATISTICS.index("root mean square")


def is_random(evidence: Iterable[str]) -> bool:
    return any(name.startswith(PREFIX) for name in evidence)


def agree(found: Evidence, expected: Evidence, dtypes: Iterable[str], tolerance: float | None) -> Verdict:
    if problem := _unlike(found, expected):
        return Verdict("statistics", problem=problem)
    dtype = tolerances.coarsest(dtypes)
    names = [name for name in expected if name.startswith(PREFIX)]
    sizes = {name: float(np.median(expected[name][:, RMS])) for name in names}
    gradients = [name for name in names if name.startswith(f"{PREFIX}grad.")]
    # A gradient that vanishes, like that of a bias before a batch norm, is rounding noise of this size.
    noise = tolerances.VALUES[dtype] * max((sizes[name] for name in gradients), default=0.0)

    verdicts = []
    for name in names:
        share = (tolerances.KINKED_GRADIENTS if name in gradients else tolerances.VALUES)[dtype]
        slack = max(share, tolerance or 0.0) * sizes[name] + (noise if name in gradients else 0.0)
        for statistic, mine, theirs in zip(STATISTICS, found[name].T, expected[name].T, strict=True):
            verdicts.append(_test(f"the {statistic} of {name.removeprefix(PREFIX)}", mine, theirs, slack))
    return closeness.worst(verdicts)


def _unlike(found: Evidence, expected: Evidence) -> str | None:
    """What is wrong before any statistic is looked at."""
    if is_random(found) != is_random(expected):
        who, other = ("it", "its peer") if is_random(found) else ("its peer", "it")
        return f"{who} gives random results, but {other} gives the same on every call"
    shapes = {name: array.shape for name, array in expected.items() if not name.startswith("steps.")}
    return (
        closeness.misshapen(found, shapes)
        or closeness.first_non_finite(found)
        or closeness.first_non_finite(expected, "its peer's ")
    )


def _test(what: str, mine: np.ndarray, theirs: np.ndarray, slack: float) -> Verdict:
    """The error is the Kolmogorov-Smirnov distance, after allowing a shift of `slack`."""
    count = len(mine)
    apart = max(_lead(mine + slack, theirs), _lead(theirs + slack, mine))
    allowed = _most_apart(count)
    problem = None
    if apart > allowed:
        problem = f"{what} is {_range(mine)} over {count} calls, but its peer's is {_range(theirs)}"
    scope = (
        f"its results are random, so {len(STATISTICS)} statistics of each, over {count} calls, were "
        "compared with its peers'"
    )
    return Verdict("statistics", apart / count, allowed / count, scope, problem)


def _lead(low: np.ndarray, high: np.ndarray) -> int:
    """The most by which the values of `low` up to some bound outnumber those of `high`."""
    low, high = np.sort(low), np.sort(high)
    return int(max(0, *(np.searchsorted(low, low, "right") - np.searchsorted(high, low, "right"))))


def _most_apart(count: int) -> int:
    """The lead that two samples of one distribution exceed only with the chance FALSE_ALARM."""
    ways = math.comb(2 * count, count)
    return next(n for n in range(count) if 2 * math.comb(2 * count, count - n - 1) <= FALSE_ALARM * ways)


def _range(values: np.ndarray) -> str:
    return f"{np.median(values):.5g} (from {values.min():.5g} to {values.max():.5g})"
