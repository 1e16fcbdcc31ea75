"""The result of checking one case."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mlbench.worker.messages import for_users

# What a worker's first call gave: `out.<index>`, `grad.<input>`, `loss`, `update.<weight>`.
Evidence = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Verdict:
    against: Literal["reference", "source", "peers", "statistics", "none"]
    # Of everything that was checked, the error that came nearest to its tolerance. None if not finite.
    error: float | None = None
    tolerance: float | None = None
    # How far the check went, where that is not every value: "sampled: 64 of 7000 rows".
    scope: str | None = None
    # What is wrong. It makes the case a `mismatch`, and is the record's reason.
    problem: str | None = None
    # With a problem that lies in single finite values: the share of that array's values that are off.
    share: float | None = None
    # The reference cannot decide, for the reason in `scope`, and leaves the contender to its peers.
    undecided: bool = False
    # See `Check.group`.
    group: str | None = None
    # The fields of the record's `quality`.
    quality: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        for field in ("scope", "problem"):
            if text := getattr(self, field):
                object.__setattr__(self, field, for_users(text))


# Judges one contender by itself. It is made once per workload and dtype, and holds the reference's results.
Oracle = Callable[[Evidence], Verdict]


class OracleWithRivals:
    """An oracle that other results of the same work can help, since it is partial or fallible."""

    def __call__(self, found: Evidence, rivals: Sequence[Callable[[], Evidence]] = ()) -> Verdict:
        """Each rival loads its evidence. It may be wrong, or have other arrays and shapes."""
        raise NotImplementedError
