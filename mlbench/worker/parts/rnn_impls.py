"""The part `rnn_impls`: the ways in which a backend can run a recurrent layer."""

from __future__ import annotations

from typing import Protocol

from mlbench.settings import Settings
from mlbench.worker.recurrence import Layer

__all__ = ["RnnImplsPart"]


class RnnImplsPart(Protocol):
    """The controller loads this part, so it must not import the framework."""

    def offers(self, layer: Layer, settings: Settings) -> dict[str, str | None]:
        """Each value of `rnn_impl`, best first, with None or else the reason why the backend lacks it."""
