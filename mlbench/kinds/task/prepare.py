"""Training a model until its validation accuracy reaches a target."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from typing import Any, Mapping, Sequence

import numpy as np

from mlbench.kinds.task import TaskSpec
from mlbench.worker import Failure, Graph, Program, Tensor, values
from mlbench.worker.parts import training
from mlbench.worker.parts.placement import Placement
from mlbench.worker.runtime import Runtime, fetch

SPLITS = ("train", "validation", "test")
CHECKPOINT = "checkpoint.npz"

Arrays = Mapping[str, np.ndarray]


@dataclass
class Result:
    # Of the training steps and the validation passes.
    seconds: float
    # The validation accuracy after each epoch, and the logits behind the best.
    history: list[float]
    logits: np.ndarray


def prepare(runtime: Runtime, spec: TaskSpec) -> Program:
    task = Task(runtime, spec)
    # The controller checks the first process, and can tell a missed target from a wrong result.
    judged = not os.path.exists(task.checkpoint)

    def clock(result: Result) -> float:
        if not judged and result.history[-1] < task.target:
            raise training.missed_target(result.history, task.target)
        return result.seconds

    def evidence(result: Result) -> dict[str, np.ndarray]:
        steps = training.evidence(runtime, task.trainer, task.loss.weights, task.fetch_weight)
        saved = load(task.checkpoint)
        logits = task.test(saved)
        score = accuracy(logits, task.splits["test"])
        program.metrics.update(
            seconds_to_target=result.seconds if result.history[-1] >= task.target else None,
            epochs=len(result.history),
            validation_accuracy=max(result.history),
            test_accuracy=score,
            compile_seconds=task.compile_seconds,
        )
        return {
            **steps,
            **{f"checkpoint.{name}": array for name, array in saved.items()},
            "logits.validation": result.logits,
            "logits.test": logits,
            "scores.validation": np.array(result.history),
            "scores.test": np.array([score]),
        }

    program = Program(task.run, (), evidence, clock=clock, details=dict(spec.details))
    program.settings.update(mode="train", batch_size=task.batch_size)
    program.settings.update(("rnn_impl", n.args["rnn_impl"]) for n in task.loss.nodes if "rnn_impl" in n.args)
    program.details["optimizer"] = (
        f"{task.trainer.description}, rate {task.trainer.optimizer.learning_rate:g}"
    )
    program.notes += task.trainer.notes()
    program.step = Program(task.trainer.call, task.trainer.args, lambda _: {}, reset=task.trainer.reset)
    return program


class Task:
    """A model that is compiled and warm, and its data."""

    def __init__(self, runtime: Runtime, spec: TaskSpec) -> None:
        job = runtime.job
        assert job.graph is not None
        self.runtime, self.target, self.max_epochs = runtime, spec.target, spec.max_epochs
        self.checkpoint = os.path.join(job.folder, CHECKPOINT)
        self.splits = {split: load(os.path.join(job.folder, f"{split}.npz")) for split in SPLITS}
        self.loss = runtime.arrange(job.graph)
        self.model = runtime.arrange(spec.model)
        self.weights = self.loss.inputs[: len(self.loss.weights)]
        self.batch_size = self.model.outputs[0].shape[0]
        self.validation = self._padded("validation")
        (first,) = self._batches(self.loss, "train", np.arange(self.batch_size))
        initial = [runtime.place(job.array(tensor.name), tensor) for tensor in self.weights]

        start = time.perf_counter()
        self.trainer = Placement(runtime, self.loss).trainer(initial, first, job.optimizer)
        # Two steps: the second takes the first one's outputs, which may trigger another compilation.
        self._train([first, first])
        self.predict = runtime.forward(runtime.function(self.model))
        self._infer(self.predict, self.trainer.weights(), self.validation[:1])
        self.compile_seconds = time.perf_counter() - start

    def run(self) -> Result:
        """From the initial weights to the target, or to the last epoch. The best weights are saved."""
        self.trainer.reset()
        order = values.generator(self.runtime.settings.seed, "batches")
        rows = len(self.splits["train"]["labels"])
        result = Result(0.0, [], np.empty(0))
        for epoch in range(1, self.max_epochs + 1):
            # Every step has the same shape, so rows that do not fill a batch are skipped in this epoch.
            chosen = order.permutation(rows)[: rows - rows % self.batch_size]
            batches = self._batches(self.loss, "train", chosen)
            start = time.perf_counter()
            self._train(batches)
            outputs = self._infer(self.predict, self.trainer.weights(), self.validation)
            result.seconds += time.perf_counter() - start

            logits = self._joined(outputs, "validation")
            if not np.isfinite(logits).all():
                best = f", after a best accuracy of {max(result.history):.4g}" if result.history else ""
                raise Failure(f"training diverged in epoch {epoch}{best}; lower learning_rate")
            score = accuracy(logits, self.splits["validation"])
            if score > max(result.history, default=-1):
                result.logits = logits
                self._save()
            result.history.append(score)
            if score >= self.target:
                break
        return result

    def test(self, saved: Arrays) -> np.ndarray:
        """The test split's logits, from a model that shares nothing with the one that was trained."""
        weights = [self.runtime.place(saved[tensor.name], tensor) for tensor in self.weights]
        batches = self._padded("test")
        fresh = self.runtime.forward(self.runtime.function(self.model))
        return self._joined(self._infer(fresh, weights, batches), "test")

    def fetch_weight(self, index: int, native: Any) -> np.ndarray:
        return fetch(self.runtime, native, self.weights[index])

    def _train(self, batches: Sequence[tuple[Any, ...]]) -> None:
        step = self.trainer.call
        for batch in batches:
            result = step(*batch)
        self.runtime.wait(result)

    def _infer(self, predict: Any, weights: Sequence[Any], batches: Sequence[tuple[Any, ...]]) -> list[Any]:
        # Some frameworks have one switch for autograd, which `forward` turns off and training needs on.
        self.runtime.record_gradients(False)
        outputs = [predict(*weights, *batch) for batch in batches]
        self.runtime.wait(outputs)
        self.runtime.record_gradients(True)
        return outputs

    def _batches(self, graph: Graph, split: str, rows: np.ndarray) -> list[tuple[Any, ...]]:
        data, place = self.splits[split], self.runtime.place
        inputs: Sequence[Tensor] = graph.inputs[len(self.weights) :]
        groups = rows.reshape(-1, self.batch_size)
        return [tuple(place(data[tensor.name][group], tensor) for tensor in inputs) for group in groups]

    def _padded(self, split: str) -> list[tuple[Any, ...]]:
        """Every row of a split. The last batch is filled up with the first rows."""
        rows = len(self.splits[split]["labels"])
        return self._batches(self.model, split, np.arange(rows + -rows % self.batch_size) % rows)

    def _joined(self, outputs: Sequence[Any], split: str) -> np.ndarray:
        logits = np.concatenate([fetch(self.runtime, output, self.model.outputs[0]) for output in outputs])
        return logits[: len(self.splits[split]["labels"])]

    def _save(self) -> None:
        natives = enumerate(self.trainer.weights())
        arrays: dict[str, Any] = {self.weights[i].name: self.fetch_weight(i, native) for i, native in natives}
        np.savez(self.checkpoint, **arrays)


def load(path: str) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


def accuracy(logits: np.ndarray, data: Arrays) -> float:
    """The share of the rows that are wholly right: the class, or every token of the target and its end."""
    right = logits.argmax(axis=-1) == data["labels"]
    if "mask" in data:
        right = (right | (data["mask"] == 0)).all(axis=1)
    return int(right.sum()) / len(right)
