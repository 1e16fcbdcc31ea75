"""The settings of one case. Planning validates them; backends apply them.

A case's id leaves out the settings that are at their default, so a default must never change.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Ipu:
    """The `ipu` config group."""

    sharding: Literal["manual", "auto"] = "manual"
    pipeline: bool = False
    recompute: bool = False
    replicas: int = 1
    data: Literal["streamed", "synthetic"] = "streamed"
    available_memory: float | None = None
    partials: Literal["float", "half"] | None = None
    dithering: bool | None = None
    simulate: bool = False
    report: bool = False


@dataclass(frozen=True)
class Settings:
    backend: str
    # Planning turns `auto` into the backend's own choice.
    compile: Literal["eager", "graph", "jit"] = "eager"
    dtype: Literal["float32", "float16", "bfloat16", "float64"] = "float32"
    tf32: bool = False
    device: str = "cpu"
    # None is every CPU that the process may use. A worker always gets a number.
    threads: int | None = None
    layout: Literal["native", "nchw", "nhwc"] = "native"
    # The label of another interpreter, whose path is in the case.
    python: str | None = None
    tag: str | None = None
    variant: str | None = None
    view: bool = False
    onednn: bool | None = None
    rnn_impl: Literal["unrolled", "loop", "fused"] | None = None
    shards: int = 1
    batches_per_step: int = 1
    cache: Literal["warm", "cold"] = "warm"
    ipu: Ipu = field(default_factory=Ipu)

    mode: Literal["infer", "grad", "eval", "train"] = "infer"
    batch_size: int | None = None
    num_samples: int | None = None
    loop: Literal["step", "keras"] = "step"
    optimizer: Literal["sgd", "momentum", "adam", "rmsprop", "adadelta"] = "sgd"
    seed: int = 0

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Settings:
        return cls(**{**data, "ipu": Ipu(**data["ipu"])})


# These are part of the mathematics. All the others tell contenders apart.
WORKLOAD_SETTINGS = ("mode", "batch_size", "num_samples", "loop", "optimizer", "seed")
