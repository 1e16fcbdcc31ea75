"""The values of `rnn_impl` that PopART has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    loop = "the popart backend exports no dynamic loop, which PopART could not differentiate"
    return {"fused": None, "unrolled": None, "loop": loop}
