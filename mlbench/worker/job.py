"""What a worker is asked to run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlbench.worker.graph import Graph
from mlbench.worker.settings import Settings


@dataclass(frozen=True)
class Job:
    # The module under `mlbench.worker.kinds` whose `prepare` turns the job into a program.
    kind: str
    settings: Settings
    # The case's own scratch folder. It is empty for the first process and kept for the later ones,
    # so a compiler's disk cache belongs here. Whatever is written under `keep/` goes into the archive.
    folder: str
    graph: Graph | None = None
    # JSON that the two sides of a kind agree on.
    payload: dict[str, Any] = field(default_factory=dict)
    # The .npy file of each input, in the written layout. bfloat16 values are stored as float32.
    arrays: dict[str, str] = field(default_factory=dict)
    # Modules that the kind needs, imported before the fork.
    preload: tuple[str, ...] = ()

    def array(self, name: str) -> np.ndarray:
        return np.load(self.arrays[name], allow_pickle=False)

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
