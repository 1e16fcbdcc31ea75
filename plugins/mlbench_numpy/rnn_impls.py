"""The values of `rnn_impl` that NumPy has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    return {
        "unrolled": None,
        "loop": "NumPy has no loop operator, only Python's loops",
        "fused": "NumPy has no fused recurrent kernel",
    }
