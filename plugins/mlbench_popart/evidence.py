"""The arrays that check a case. Those that the timed session cannot return come from a second session."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import popart

from mlbench.worker import Job, Mismatch, Runtime, fetch_outputs, trained
from mlbench.worker.parts import training
from mlbench_onnx import value_name
from mlbench_popart.limits import fewest_batches
from mlbench_popart.sessions import Compiled
from mlbench_popart.settings import Ipu


def briefly(job: Job, **ipu: Any) -> Job:
    """The job with these `ipu` settings changed, and as few batches in a call as it can have."""
    settings = replace(job.settings, groups={"ipu": {**vars(job.settings.group(Ipu)), **ipu}})
    return replace(job, settings=replace(settings, batches_per_step=fewest_batches(settings)))


def outputs(runtime: Runtime, timed: Compiled, device: Any) -> dict[str, np.ndarray]:
    shown = timed
    if timed.ipu.data == "synthetic":
        shown = Compiled(briefly(runtime.job, data="streamed"), device)
        shown.run()
    found = []
    for tensor in shown.graph.outputs:
        first, *others = shown.anchors[value_name(tensor)].reshape((-1, *tensor.shape))
        if not shown.random and any(other.tobytes() != first.tobytes() for other in others):
            raise Mismatch(f"the replicas got the same batch, but disagree on {tensor.name}")
        found.append(np.array(first))
    return fetch_outputs(runtime, shown.graph, found)


class Steps(training.Trainer):
    """The first steps, recorded in a session that takes one step per call and also returns its gradients.

    They are played back, since PopART computes a gradient only in a step that applies it.
    """

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, runtime.job.optimizer)
        self.runtime = runtime
        self.epsilon_outside = self.optimizer.name == "rmsprop"
        self.call, self.args = self._step, ()
        self._at = 0

    def evidence(self, timed: Compiled, device: Any) -> dict[str, np.ndarray]:
        job = briefly(self.runtime.job, data="streamed", pipeline=False)
        self._record(Compiled(job, device, _gradient_names(timed)))
        found = training.evidence(self.runtime, self, [tensor.name for tensor in trained(timed.graph)])
        if timed.ipu.data == "streamed":
            found["looped"] = _first_losses(timed)
        return found

    def _record(self, shown: Compiled) -> None:
        tensors = trained(shown.graph)

        def weights() -> list[np.ndarray]:
            arrays = {value_name(tensor): np.empty(tensor.shape, tensor.dtype) for tensor in tensors}
            shown.session.weightsToHost()
            shown.session.readWeights(popart.PyWeightsIO(arrays))
            return list(arrays.values())

        def of_last_replica(name: str, shape: tuple[int, ...]) -> np.ndarray:
            return np.array(shown.anchors[name].reshape((-1, *shape))[-1])

        self._weights = [weights()]
        self._gradients: list[list[np.ndarray]] = []
        self._losses: list[np.ndarray] = []
        for _ in range(training.STEPS):
            shown.run()
            named = zip(_gradient_names(shown), tensors)
            self._gradients.append([of_last_replica(name, tensor.shape) for name, tensor in named])
            self._losses.append(of_last_replica(value_name(shown.graph.outputs[0]), ()))
            self._weights.append(weights())

    def _step(self) -> np.ndarray:
        self._at += 1
        return self._losses[self._at - 1]

    def weights(self) -> list[np.ndarray]:
        return self._weights[self._at]

    def gradients(self) -> list[np.ndarray]:
        return self._gradients[self._at]

    def reset(self) -> None:
        self._at = 0


def _gradient_names(compiled: Compiled) -> list[str]:
    return [popart.reservedGradientPrefix() + value_name(tensor) for tensor in trained(compiled.graph)]


def _first_losses(timed: Compiled) -> np.ndarray:
    """The timed session's loss before each of its first updates."""
    losses: list[Any] = []
    timed.session.weightsFromHost()
    while len(losses) < training.STEPS:
        timed.run()
        anchor = timed.anchors[value_name(timed.graph.outputs[0])]
        losses.extend(anchor.reshape(timed.iterations, -1)[:, -1])
    return np.array(losses)
