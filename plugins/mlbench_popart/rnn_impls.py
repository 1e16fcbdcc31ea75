"""The values of `rnn_impl` that PopART has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    loop = "the exported Scan leaves its body's shapes open, and PopART compiles only static ones"
    return {"fused": None, "unrolled": None, "loop": loop}
