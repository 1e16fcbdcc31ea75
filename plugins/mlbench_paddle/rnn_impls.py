"""The values of `rnn_impl` that Paddle has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    half = layer.dtype in ("float16", "bfloat16")
    fused = f"paddle's recurrent kernel takes no {layer.dtype}" if half else None
    return {"fused": fused, "loop": _why_no_loop(settings), "unrolled": None}


def _why_no_loop(settings: Settings) -> str | None:
    if settings.mode in ("grad", "train"):
        # Paddle 3.3 raises, as it does for its own paddle.nn.RNN, or else gives zeros.
        return "paddle cannot differentiate a recurrent while_loop under to_static"
    return (
        "paddle's while_loop is a plain Python loop unless compile=graph"
        if settings.compile == "eager"
        else None
    )
