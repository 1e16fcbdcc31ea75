"""The sources of truth that a kind chooses from: a reference, or the other contenders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from mlbench.checking.verdict import Oracle
from mlbench.core.workspace import Workspace

NO_PEER = "there is no reference, and no other contender to compare with"


@dataclass(frozen=True)
class Peers:
    """There is no reference, so contenders are held against each other."""

    # The record's `check.scope` for a contender that has no peer.
    unchecked: str = NO_PEER
    # What can be checked of such a contender all the same, beyond that it gives no NaN.
    partial: Oracle | None = None


class Reference(Protocol):
    """Making one must cost next to nothing, since planning does so to learn which variants have one."""

    def oracle(self, workspace: Workspace, tolerance: float | None) -> Oracle | Peers:
        """Compute the right results for these inputs and settings, or give way to Peers.

        `tolerance` is the benchmark's own, if it has one.
        """


@dataclass(frozen=True)
class Outputs:
    """The right `out.<index>` arrays, or samples of them."""

    arrays: Mapping[str, np.ndarray]
    # Cuts the contender's array of that name down to the sample.
    take: Callable[[str, np.ndarray], np.ndarray] = lambda name, array: array


@runtime_checkable
class Exact(Protocol):
    """A reference that is precise enough to judge harder inputs."""

    def outputs(self, workspace: Workspace) -> Outputs | None:
        """None where they cannot be had. Raises Failure if it refuses these inputs."""


Truth = Reference | Peers
