"""The values of `rnn_impl` that JAX has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    eager = settings.compile == "eager"
    return {
        "loop": "lax.scan always compiles its loop, so it needs compile=jit" if eager else None,
        "unrolled": None,
        "fused": "JAX has no fused recurrent kernel outside jax.experimental",
    }
