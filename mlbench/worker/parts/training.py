"""The part `training`: a whole optimizer step in a framework, and the arrays that check it."""

from __future__ import annotations

from typing import Any, Callable, Protocol, Sequence

import numpy as np

from mlbench.worker.optimizers import Optimizer
from mlbench.worker.outcomes import Failure, Unsupported
from mlbench.worker.program import leaves
from mlbench.worker.runtime import Function, Runtime

__all__ = ["STEPS", "LossTrainer", "Trainer", "TrainingPart", "evidence"]

# Step 2 is the first to read the optimizer's state, and step 3 the first to read one that was updated twice.
STEPS = 3
# This many values of each weight are checked at every step. An optimizer treats all values alike.
SAMPLE = 4096


class Trainer:
    """A model in training. A plugin subclasses it."""

    # `call(*args)` is one step. The first leaf of its result is the loss before the update.
    call: Callable[..., Any]
    args: tuple[Any, ...]
    # For the record: what updates the weights.
    description: str
    # RMSprop divides by sqrt(v + epsilon), unless the framework only has sqrt(v) + epsilon.
    epsilon_outside = False

    def __init__(self, runtime: Runtime, optimizer: Optimizer) -> None:
        if optimizer.epsilon and runtime.settings.dtype == "float16":
            raise Unsupported(
                f"the squared gradients and the epsilon of {optimizer.name} underflow in float16; "
                "use optimizer=sgd or momentum, or another dtype"
            )
        self.optimizer = optimizer

    def notes(self) -> list[str]:
        """For the record: where its formulas differ from the other backends'."""
        if self.epsilon_outside:
            return [
                "this backend's RMSprop adds epsilon after the square root, and the others add it before; "
                "the check allows for that"
            ]
        return []

    def weights(self) -> Sequence[Any]:
        """The current weights. The next step may overwrite them."""
        raise NotImplementedError

    def gradients(self) -> Sequence[Any]:
        """The gradients that a step on `args` would now apply. This is for checking, and is never timed."""
        raise NotImplementedError

    def reset(self) -> None:
        """Put the weights and the optimizer's state back as they were at the start."""
        raise NotImplementedError


class LossTrainer(Trainer):
    """A Trainer whose constructor is `TrainingPart.trainer`. A plugin implements `build`."""

    def __init__(
        self, runtime: Any, loss: Function, weights: Sequence[Any], data: Sequence[Any], optimizer: Optimizer
    ) -> None:
        super().__init__(runtime, optimizer)
        runtime.record_gradients(True)
        self.args = tuple(data)
        self.build(runtime, loss, weights)

    def build(self, runtime: Any, loss: Function, weights: Sequence[Any]) -> None:
        """Set `call` and `description`."""
        raise NotImplementedError


class TrainingPart(Protocol):
    def trainer(
        self, runtime: Any, loss: Function, weights: Sequence[Any], data: Sequence[Any], optimizer: Optimizer
    ) -> Trainer:
        """A Trainer whose step minimises `loss(*weights, *data)`, compiled as `settings.compile` says."""

    def mean_squared_error(self, a: Any, b: Any) -> Any:
        """The differentiable mean squared error of two native tensors."""


def evidence(
    runtime: Runtime,
    trainer: Trainer,
    names: Sequence[str],
    fetch: Callable[[int, Any], np.ndarray] | None = None,
    snapshot: Callable[[], Callable[[], None]] | None = None,
) -> dict[str, np.ndarray]:
    """Run the first steps from the initial state, and leave the trainer reset.

    `fetch(index, native)` gives a weight or its gradient in the written layout. `snapshot()` returns a
    function that undoes a forward pass, for a model with state besides its weights. The arrays are:

    - `loss`, `grad.<name>` and `update.<name>`: of the first step
    - `losses`: of every step
    - `steps.<name>`: for a sample of the values, [weight, gradient, update] of every step
    - `epsilon_outside`: see Trainer
    """

    def host(natives: Sequence[Any]) -> list[np.ndarray]:
        arrays = (fetch(i, native) if fetch else runtime.get(native) for i, native in enumerate(natives))
        # A copy, since the framework may update this memory in place.
        return [np.array(array, np.promote_types(array.dtype, np.float32)) for array in arrays]

    trainer.reset()
    found: dict[str, np.ndarray] = {}
    losses, before = [], host(trainer.weights())
    samples: list[list[np.ndarray]] = [[] for _ in names]
    for step in range(STEPS):
        restore = snapshot() if snapshot else None
        gradients = host(trainer.gradients())
        if restore:
            restore()
        losses.append(loss_of(runtime, trainer.call(*trainer.args)))
        after = host(trainer.weights())
        for name, taken, old, gradient, new in zip(names, samples, before, gradients, after):
            if step == 0:
                found[f"grad.{name}"], found[f"update.{name}"] = gradient, np.asarray(new - old)
            where = sampled(old.size)
            taken.append(np.stack([old.flat[where], gradient.flat[where], new.flat[where] - old.flat[where]]))
        before = after
    trainer.reset()
    found.update((f"steps.{name}", np.stack(taken, 1)) for name, taken in zip(names, samples))
    outside = np.array(trainer.epsilon_outside)
    return {"loss": losses[0], "losses": np.stack(losses), "epsilon_outside": outside, **found}


def loss_of(runtime: Runtime, step: Any) -> np.ndarray:
    """From the result of a trainer's call."""
    return np.array(runtime.get(leaves(step)[0])).reshape(())


def sampled(size: int) -> np.ndarray:
    """The flat positions that `steps.<name>` holds, which include the first and the last."""
    return np.linspace(0, size - 1, min(size, SAMPLE)).round().astype(np.int64)


def missed_target(history: Sequence[float], target: float) -> Failure:
    """For a run whose validation accuracy went through `history`."""
    best = max(history)
    return Failure(
        f"it did not reach the target of {target:g}: its best validation accuracy was {best:.4g}, in epoch "
        f"{list(history).index(best) + 1} of {len(history)}. Raise args.max_epochs, lower args.target, or "
        "change learning_rate"
    )
