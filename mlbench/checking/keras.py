"""Holding the evidence of `mlbench.worker.keras.models` against a peer's."""

from mlbench.cases import Case
from mlbench.checking import closeness, randomness, tolerances, training
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.worker.optimizers import OPTIMIZERS


def agree(case: Case, found: Evidence, peer: Case, expected: Evidence) -> Verdict:
    """For `Kind.agree`."""
    dtypes = [tolerances.precision(each.settings) for each in (case, peer)]
    optimizer, tolerance = OPTIMIZERS[case.settings.optimizer], case.definition.tolerance
    if randomness.is_random(found) or randomness.is_random(expected):
        for side, dtype, whose in zip((found, expected), dtypes, ("", "its peer is wrong: "), strict=True):
            if problem := training.follows(side, optimizer, dtype, tolerance=tolerance).problem:
                return Verdict("statistics", problem=whose + problem)
        return randomness.agree(found, expected, dtypes, tolerance)
    if any(name.startswith("update.") for name in found):
        return training.agree(found, expected, optimizer, dtypes, tolerance)
    return closeness.between_peers(found, expected, dtypes, tolerance)
