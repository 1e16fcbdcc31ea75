"""What a worker is asked to run."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mlbench.settings import Settings
from mlbench.worker.graph import Graph
from mlbench.worker.optimizers import Optimizer, chosen_optimizer


@dataclass(frozen=True)
class Job:
    # The folder of `mlbench.kinds` whose `prepare` turns the job into a program.
    kind: str
    settings: Settings
    # The case's own scratch folder. It is empty for the first process and kept for the later ones,
    # so a compiler's disk cache belongs here. Whatever is written under `keep/` goes into the archive.
    folder: str
    graph: Graph | None = None
    # The dataclass that this `prepare` takes besides the runtime.
    spec: object = None
    # The .npy file of each input, in the written layout. bfloat16 values are stored as float32.
    arrays: dict[str, str] = field(default_factory=dict)
    # Modules that the kind needs, imported before the fork.
    preload: tuple[str, ...] = ()
    # Where the benchmark has one of its own. `optimizer` has the rate to train with.
    learning_rate: float | None = None

    @property
    def optimizer(self) -> Optimizer:
        return chosen_optimizer(self.settings, self.learning_rate)

    @property
    def payload(self) -> dict[str, Any]:
        """For plugins that were written before `spec` and `optimizer`."""
        return {"optimizer": asdict(self.optimizer), **getattr(self.spec, "__dict__", {})}

    def array(self, name: str) -> np.ndarray:
        return np.load(self.arrays[name], allow_pickle=False)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "spec": self.spec}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Job:
        return cls(
            **{
                **data,
                "settings": Settings.from_json(data["settings"]),
                "graph": data["graph"] and Graph.from_json(data["graph"]),
                "preload": tuple(data["preload"]),
            }
        )
