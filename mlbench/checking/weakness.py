"""Whether a check that was passed proves little, since results that ignore the inputs would pass it too."""

from collections.abc import Collection

import numpy as np

from mlbench.checking import later, lossy, quality
from mlbench.checking.results import Results
from mlbench.core.plan import Budget


def note(own: Results, new: Collection[Results]) -> str | None:
    """`new` are the same contender's results on other values."""
    if budget := lossy.budget(own):
        return None if budget.metric else _of_budget(own, new, budget)
    if not new:
        return None
    if later.would_pass(own, lambda _, array: np.broadcast_to(np.zeros((), array.dtype), array.shape)):
        passing = "a result of all zeros would pass it"
    elif all(_stands_in(own, other) for other in new):
        passing = "the results for other inputs would pass it too"
    else:
        return None
    return (
        f"the check proves little, since {passing}; "
        "give the inputs a `range` in which the results vary, or lower the `tolerance`"
    )


def _stands_in(own: Results, other: Results) -> bool:
    arrays = other.evidence
    return later.would_pass(own, lambda name, array: arrays.get(name, array))


def _of_budget(own: Results, new: Collection[Results], budget: Budget) -> str | None:
    given, names = quality.results(own.evidence), own.inspection.output_names
    if all(array.ndim > 1 and len(array) > 1 for array in given.values()):
        others = [{name: np.roll(array, 1, 0) for name, array in given.items()}]
        passing = "swapping the results of different rows would also stay within the budget"
    else:
        others = [dict(each.evidence) for each in new]
        passing = "the results for other random inputs are within the budget too"
    if not others or any(quality.judge(other, given, names, budget).problem for other in others):
        return None
    return (
        f"the quality check proves little, since {passing}; give it real inputs that differ, or a tighter "
        "`quality`"
    )
