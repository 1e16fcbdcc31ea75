"""The `ipu` settings, which PopART alone applies. Their presets are in `conf/ipu/`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from mlbench.worker import setting


@dataclass(frozen=True)
class Ipu:
    sharding: Literal["manual", "auto"] = setting(
        "manual", "Whether mlbench or PopART cuts a graph into shards."
    )
    pipeline: bool = setting(False, "Pipelines the shards.")
    recompute: bool = setting(False, "Recomputes activations in the backward pass.")
    replicas: int = setting(1, "Copies of the model, each on IPUs of its own.", bounds={"gt": 0})
    data: Literal["streamed", "synthetic"] = setting(
        "streamed", "`synthetic` runs on zeros, with no transfers."
    )
    available_memory: float | None = setting(
        None, "The share of a tile's memory for convolutions.", bounds={"gt": 0, "le": 1}
    )
    partials: Literal["float", "half"] | None = setting(None, "The type of a convolution's partial sums.")
    dithering: bool | None = setting(None, "Spreads convolutions over the tiles.")
    simulate: bool = setting(False, "Runs on Poplar's model of an IPU.")
    report: bool = setting(False, "Keeps Poplar's reports in the archive.")
