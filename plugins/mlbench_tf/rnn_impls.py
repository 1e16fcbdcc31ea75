"""The values of `rnn_impl` that TensorFlow has, best first. The controller reads this."""

from __future__ import annotations

from mlbench.worker import Settings
from mlbench.worker.recurrence import Layer


def offers(layer: Layer, settings: Settings) -> dict[str, str | None]:
    eager = settings.compile == "eager"
    loop = {"loop": "tf.while_loop is a plain Python loop unless compile=graph or jit" if eager else None}
    fused = {"fused": _why_not_fused(layer, settings)}
    # On the CPU BlockLSTM is slower than the loop, especially in its gradient.
    return {**(loop if settings.device == "cpu" else fused), **loop, **fused, "unrolled": None}


def _why_not_fused(layer: Layer, settings: Settings) -> str | None:
    if settings.compile == "jit":
        return "XLA cannot compile TensorFlow's recurrent kernels"
    if settings.device != "cpu":
        return "TensorFlow's cuDNN kernel takes no bfloat16" if layer.dtype == "bfloat16" else None
    if layer.cell == "gru":
        return "TensorFlow's GRU kernel for the CPU runs only one step, and computes another formula"
    if layer.cell != "lstm":
        return f"TensorFlow has no CPU kernel for the cell {layer.cell}"
    return None if layer.dtype in ("float16", "float32") else f"BlockLSTM takes no {layer.dtype}"
