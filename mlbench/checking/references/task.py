"""Judging a run to a target: its first steps, its checkpoint, and the scores that it claims."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlbench.checking import closeness
from mlbench.checking.references import graph_outputs, graph_training
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.core.workspace import Workspace
from mlbench.worker import Graph, Optimizer, Settings
from mlbench.worker.parts.training import missed_target

SCORED = ("validation", "test")
# Where a split is too large for the reference, it is tried on one row in this many, and so on.
THINNING = 8


@dataclass(frozen=True)
class TaskReference:
    """It reads each split from `<split>.npz` in the case's folder."""

    # The graph of one training step's loss, and that of the logits of so many rows.
    loss: Graph
    logits: Callable[[int], Graph]
    batch_size: int
    optimizer: Optimizer
    target: float

    def oracle(self, workspace: Workspace, tolerance: float | None) -> Oracle:
        settings = replace(workspace.settings, mode="train")
        splits = {name: dict(np.load(workspace.folder / f"{name}.npz")) for name in ("train", *SCORED)}
        arrays = {name: workspace.load(name) for name in self.loss.weights}
        arrays |= {name: array[: self.batch_size] for name, array in splits["train"].items()}
        steps = graph_training.oracle(self.loss, arrays, settings, self.optimizer, tolerance)
        return TaskOracle(self.logits, splits, steps, self.target, settings, tolerance)


@dataclass(frozen=True)
class TaskOracle:
    """It raises a Failure for a run that is correct, but did not reach the target."""

    # The graph of the logits of so many rows.
    graph: Callable[[int], Graph]
    splits: Mapping[str, Mapping[str, np.ndarray]]
    # The judge of the first training steps. None if the model is too large for one.
    steps: Oracle | None
    target: float
    settings: Settings
    tolerance: float | None

    def __call__(self, found: Evidence) -> Verdict:
        verdicts = {}
        for what, verdict in self._verdicts(found):
            if verdict.problem:
                return replace(verdict, problem=f"{what}: {verdict.problem}")
            verdicts[what] = verdict
        history = found["scores.validation"].tolist()
        if history[-1] < self.target:
            raise missed_target(history, self.target)
        checked = [verdict for verdict in verdicts.values() if verdict.against != "none"]
        scope = "; ".join(f"{what} ({v.scope})" if v.scope else what for what, v in verdicts.items())
        return replace(closeness.worst(checked) if checked else Verdict("none"), scope=scope)

    def _verdicts(self, found: Evidence) -> Iterator[tuple[str, Verdict]]:
        stepped = {key: array for key, array in found.items() if not key.startswith(("scores.", "logits."))}
        unchecked = Verdict("none", scope="not checked: too large for the reference")
        yield "the first steps", self.steps(stepped) if self.steps else unchecked
        for split in SCORED:
            verdict = self._logits(found, split) or unchecked
            problem = verdict.problem or self._wrong_score(found, split)
            yield f"the checkpoint on the {split} split", replace(verdict, problem=problem)

    def _logits(self, found: Evidence, split: str) -> Verdict | None:
        """The reference's logits from the checkpoint's weights, against the contender's."""
        data, key, stride = self.splits[split], f"logits.{split}", 1
        rows = len(data["labels"])
        whole = self.graph(rows)
        shapes = {f"checkpoint.{t.name}": t.shape for t in whole.inputs if t.name in whole.weights}
        if problem := closeness.misshapen(found, shapes | {key: whole.outputs[0].shape}):
            return Verdict("reference", problem=problem)
        weights = {name: found[f"checkpoint.{name}"] for name in whole.weights}
        settings = replace(self.settings, mode="infer")
        while stride < rows * THINNING:
            taken = {name: array[::stride] for name, array in data.items()}
            count = len(taken["labels"])
            if judge := graph_outputs.oracle(self.graph(count), weights | taken, settings, self.tolerance):
                verdict = judge({"out.0": found[key][::stride]})
                return (
                    verdict if stride == 1 else replace(verdict, scope=f"sampled from {count} of {rows} rows")
                )
            stride *= THINNING
        return None

    def _wrong_score(self, found: Evidence, split: str) -> str | None:
        """The contender's own logits decide, since rounding may turn a near tie either way."""
        data, scores = self.splits[split], found[f"scores.{split}"]
        mistakes = (np.argmax(found[f"logits.{split}"], axis=-1) != data["labels"]) * data.get("mask", 1)
        rows = len(mistakes)
        right = rows - np.count_nonzero(mistakes.reshape(rows, -1).sum(axis=1))
        if scores.max() != right / rows:
            return (
                f"it claims an accuracy of {scores.max():.6g}, but its own logits get {right} of {rows} "
                "rows right"
            )
        if (scores[:-1] >= self.target).any():
            return (
                f"it trained on after epoch {np.argmax(scores >= self.target) + 1}, which had already met "
                "the target"
            )
        return None
