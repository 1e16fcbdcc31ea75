"""The values of `rnn_impl` that PyTorch has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    if settings.compile == "eager":
        return {"fused": None, "unrolled": None, "loop": "torch has no loop but Python's unless compile=jit"}
    return {"loop": None, "unrolled": None, "fused": "torch.compile takes the recurrent kernels apart"}
