"""`task`: a whole run. There is one, `time_to_accuracy`."""

from __future__ import annotations

from dataclasses import dataclass

from mlbench.worker import Graph


@dataclass(frozen=True)
class TaskSpec:
    """The job's graph is the training loss, and each split is `<split>.npz` in the job's folder."""

    # The graph of one batch's logits.
    model: Graph
    target: float
    max_epochs: int
    details: dict[str, str]
