"""`loop=keras`: timing `predict` or `fit` on NumPy arrays, without the first batch."""

from __future__ import annotations

import time
from typing import Any

import keras
import numpy as np

from mlbench.worker.keras.draws import draws
from mlbench.worker.keras.training import Training, compiled, one_or_all
from mlbench.worker.outcomes import Mismatch, Unsupported
from mlbench.worker.parts.keras_steps import DEFAULT_SAMPLES, Steps
from mlbench.worker.program import Program, leaves


class Stopwatch(keras.callbacks.CallbackList):
    """Not a Callback, since a callback's batch hook makes Keras wait for the logs of every batch."""

    def __init__(self, model: Any, batches: int, wait: Any) -> None:
        super().__init__(add_history=True, model=model)
        self.last, self.wait = batches - 1, wait
        self.times: list[float] = []

    def _lap(self, batch: int, logs: Any) -> None:
        if batch == 0 or batch == self.last:
            self.wait(logs)
            self.times.append(time.perf_counter())

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        super().on_train_batch_end(batch, logs)
        self._lap(batch, logs)

    def on_predict_batch_end(self, batch: int, logs: Any = None) -> None:
        super().on_predict_batch_end(batch, logs)
        self._lap(batch, logs)

    def seconds(self) -> float:
        if len(self.times) != 2:
            raise Mismatch("Keras stopped before the last batch; unset KERAS_MAX_STEPS_PER_EPOCH")
        return self.times[1] - self.times[0]


def prepare(steps: Steps) -> Program:
    subject, settings = steps.subject, steps.runtime.settings
    shapes = [*(array.shape for array in subject.arrays), *(shape for shape, _ in subject.outputs)]
    sizes = {shape[0] if shape else None for shape in shapes}
    size = sizes.pop()
    if sizes or not size:
        raise Unsupported("loop=keras needs the batch as the first axis of every input and output")
    asked = settings.num_samples or DEFAULT_SAMPLES
    batches = asked // size
    if batches < 2:
        raise Unsupported(
            f"loop=keras does not time the first batch, so num_samples must be {2 * size} or more"
        )

    program = (_fit if settings.mode == "train" else _predict)(steps, size, batches)
    program.clock = lambda result: result[0].seconds()
    program.batches_per_call = batches - 1
    program.settings["num_samples"] = batches * size
    if asked % size:
        program.notes.append(f"the last {asked % size} samples do not fill a batch and were left out")
    return program


def _repeated(arrays: Any, batches: int) -> Any:
    return keras.tree.map_structure(lambda array: np.concatenate([array] * batches), arrays)


def _predict(steps: Steps, size: int, batches: int) -> Program:
    subject = steps.subject
    model, batch = compiled(subject), tuple(subject.arrays)

    def call(inputs: Any) -> Any:
        watch = Stopwatch(model, batches, steps.runtime.wait)
        return watch, model.predict(inputs, size, verbose=0, callbacks=watch)

    def last_batch(outputs: Any) -> dict[str, np.ndarray]:
        arrays = [array[-size:] for array in leaves(outputs)]
        subject.check_dtypes([array.dtype.name for array in arrays])
        widened = (a.astype(np.float32) if a.dtype.name == "bfloat16" else a for a in arrays)
        return {f"out.{index}": array for index, array in enumerate(widened)}

    def evidence(result: Any) -> dict[str, np.ndarray]:
        found = last_batch(result[1])
        # A data loader draws random numbers of its own, so test a call that uses none.
        steps.rewind()
        model.predict_on_batch(batch)
        if steps.drew_random_numbers():
            found.update(draws(lambda: last_batch(model.predict_on_batch(batch)), batch))
        return found

    return Program(call, (_repeated(batch, batches),), evidence)


def _fit(steps: Steps, size: int, batches: int) -> Program:
    training = Training(steps)
    targets = one_or_all(training.targets)

    def call(inputs: Any, targets: Any) -> Any:
        watch = Stopwatch(training.model, batches, steps.runtime.wait)
        training.model.fit(inputs, targets, size, verbose=0, callbacks=watch)
        steps.load()
        return watch, None

    # The check covers the train function that `fit` calls for each batch.
    data = _repeated((tuple(steps.subject.arrays), targets), batches)
    return Program(call, data, training.evidence, reset=training.reset, details=dict(training.details))
