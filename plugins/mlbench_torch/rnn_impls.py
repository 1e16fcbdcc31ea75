"""The values of `rnn_impl` that PyTorch has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    if settings.compile == "eager":
        return {"fused": None, "unrolled": None, "loop": "torch has no loop operator unless compile=jit"}
    fused = "torch.compile splits torch's fused recurrent kernels into simpler operators"
    if settings.mode not in ("grad", "train"):
        return {"loop": None, "unrolled": None, "fused": fused}
    # Seen in PyTorch 2.13 with two plain scans side by side. So `scan` is no safe default for a gradient.
    loop = (
        "torch.compile gets the gradient of a bidirectional loop (two scans) wrong"
        if layer.directions == 2
        else None
    )
    return {"unrolled": None, "loop": loop, "fused": fused}
