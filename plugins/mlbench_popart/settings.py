"""The `ipu` settings, which PopART alone applies. Their presets are in `conf/ipu/`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from mlbench.worker import setting


@dataclass(frozen=True)
class Ipu:
    sharding: Literal["manual", "auto"] = setting(
        "manual",
        "With `shards=N`: `manual` cuts the graph where mlbench does for every backend, and `auto` leaves "
        "that to PopART. `auto` needs N to be 2, 4, 8 and so on.",
    )
    pipeline: bool = setting(
        False,
        "Pipelines the shards. `batches_per_step` must be at least `shards`, or 2 x `shards` - 1 in "
        "training. No input or weight may feed two shards.",
    )
    recompute: bool = setting(False, "Recomputes activations in the backward pass. It needs `mode=train`.")
    replicas: int = setting(
        1, "Data-parallel copies, a power of two. Their gradients are averaged.", bounds={"gt": 0}
    )
    data: Literal["streamed", "synthetic"] = setting(
        "streamed", "`synthetic` runs on zeros with no transfers at all."
    )
    available_memory: float | None = setting(
        None,
        "The convolutions' `availableMemoryProportion`. If unset, it is 0.4 for ResNet-18.",
        bounds={"gt": 0, "le": 1},
    )
    partials: Literal["float", "half"] | None = setting(
        None, "The convolutions' `partialsType`: `float`, or with `dtype=float16` also `half`."
    )
    dithering: bool | None = setting(None, "The convolutions' `enableConvDithering`.")
    simulate: bool = setting(False, "Runs on Poplar's model of a Mk2 IPU, which needs no hardware.")
    report: bool = setting(
        False,
        "Keeps Poplar's compile and execution profile, and `summary.txt`, under `reports/<case id>/` in the "
        "archive. They come from one more session, so profiling does not slow the timed one.",
    )
