"""Keras's own train step, with its own optimizers, and the arrays that check it."""

from __future__ import annotations

import math
from typing import Any

import keras
import numpy as np

from mlbench.worker import values
from mlbench.worker.keras.draws import draws
from mlbench.worker.optimizers import Optimizer
from mlbench.worker.outcomes import Unsupported
from mlbench.worker.parts.keras_steps import Steps
from mlbench.worker.parts.keras_subject import Subject
from mlbench.worker.parts.training import sampled
from mlbench.worker.program import Program, leaves

# Two programs whose losses are this close drew the same random numbers.
SAME_LOSS = 1e-6


class Host(keras.Model):
    """The model that Keras needs around a layer. In training it gives only the float outputs."""

    def __init__(self, subject: Subject) -> None:
        super().__init__(autocast=False)
        self.layer = subject.layer
        self.inferring, self.learning = subject.function(training=False), subject.function(training=True)
        self.kept = tuple(subject.float_outputs) if subject.runtime.settings.mode == "train" else None
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> Any:
        result = (self.learning if training else self.inferring)(*inputs)
        if self.kept is None:
            return result
        outputs = leaves(result)
        return one_or_all([outputs[index] for index in self.kept])


def one_or_all(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


def _symbol(tensor: Any) -> Any:
    return keras.KerasTensor(tuple(tensor.shape), keras.backend.standardize_dtype(tensor.dtype))


def compiled(subject: Subject, optimizer: Any = None, loss: Any = None) -> Any:
    model, how = Host(subject), subject.runtime.settings.compile
    model.compile(optimizer, loss, run_eagerly=how == "eager", jit_compile=how == "jit")
    if model.jit_compile != (how == "jit"):
        raise Unsupported("Keras turned jit_compile off for this model; use another value of compile")
    return model


def _native(o: Optimizer) -> Any:
    # Keras's Adam adds epsilon before it corrects for the bias. This makes its first step match the others'.
    epsilon = o.epsilon * math.sqrt(1 - o.decay)
    if o.name == "adam":
        return keras.optimizers.Adam(o.learning_rate, o.momentum, o.decay, epsilon)
    if o.name == "adamw":
        return keras.optimizers.AdamW(o.learning_rate, o.weight_decay, o.momentum, o.decay, epsilon)
    if o.name == "rmsprop":
        return keras.optimizers.RMSprop(o.learning_rate, rho=o.decay, epsilon=o.epsilon)
    if o.name == "adadelta":
        return keras.optimizers.Adadelta(o.learning_rate, rho=o.decay, epsilon=o.epsilon)
    return keras.optimizers.SGD(o.learning_rate, momentum=o.momentum)


class Training:
    def __init__(self, steps: Steps) -> None:
        self.steps, self.subject = steps, steps.subject
        subject, settings = steps.subject, steps.runtime.settings
        optimizer = steps.runtime.job.optimizer
        if optimizer.epsilon and any(weight.dtype == "float16" for weight in subject.trainable.values()):
            raise Unsupported(f"the epsilon of {optimizer.name} underflows in float16; use optimizer=sgd")
        self.targets = [values.target(settings.seed, i, *subject.outputs[i]) for i in subject.float_outputs]
        losses = [keras.losses.MeanSquaredError() for _ in self.targets]
        self.model = model = compiled(subject, _native(optimizer), one_or_all(losses))
        self.args = self.place()
        # The step returns no outputs and the loss casts them, so their dtypes come from a trace.
        symbols = keras.tree.map_structure(_symbol, self.args[0][0])
        traced = keras.Operation.compute_output_spec(model, symbols[0], training=True)
        subject.check_dtypes([output.dtype for output in leaves(traced)])
        # What `fit` does first: it makes the variables of the optimizer and of the metrics.
        model._symbolic_build(data_batch=symbols)
        self._variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
        self._initial = subject.read(self._variables)
        self._input_gradients = None if subject.trainable else steps.differentiate_inputs(model)
        self.call = steps.train(model)
        updater = f"keras.optimizers.{type(model.optimizer).__name__}"
        self.details = {
            "optimizer": updater
            if subject.trainable
            else "none: it has no trainable weights, so only its inputs are differentiated"
        }

    def place(self) -> tuple[Any, ...]:
        subject = self.subject
        dtypes = [subject.outputs[index][1] for index in subject.float_outputs]
        targets = list(map(subject.runtime.put, self.targets, dtypes))
        return (((subject.place(), one_or_all(targets)),),)

    def reset(self) -> None:
        self.steps.store()
        self.subject.write(self._variables, self._initial)
        for layer in self.subject.layers():
            # These states are not among a layer's variables.
            if isinstance(layer, keras.layers.RNN) and layer.stateful:
                layer.reset_state()
        self.steps.load()
        self.steps.rewind()

    def evidence(self, _: Any) -> dict[str, np.ndarray]:
        """The arrays of a first step, named as in `mlbench.worker.parts.training.evidence`.

        `state.<name>` is a weight that the step changed by other means, such as a moving mean.
        """
        subject = self.subject
        self.reset()
        observe = self._weight_gradients() if subject.trainable else self._step
        found = observe()
        random = self.steps.drew_random_numbers()
        drawn = draws(observe, subject.arrays) if random else {}
        if subject.trainable:
            self.reset()
            found.update(self._update(found, random))
        self.reset()
        return {**found, **drawn}

    def _step(self) -> dict[str, np.ndarray]:
        subject = self.subject
        found = {"loss": subject.host(self.call(*self.args)["loss"])}
        self.steps.store()
        if self._input_gradients:
            for name, gradient in zip(subject.float_inputs, self._input_gradients()):
                found[f"grad.{name}"] = subject.host(gradient)
        return found

    def _weight_gradients(self) -> Any:
        subject, differentiate = self.subject, self.steps.differentiate(self.model)

        def observe() -> dict[str, np.ndarray]:
            loss, gradients = differentiate(self.args[0][0])
            found = {f"grad.{name}": subject.host(g) for name, g in zip(subject.trainable, gradients)}
            return {"loss": subject.host(loss), **found}

        return observe

    def _update(self, shown: dict[str, np.ndarray], random: bool) -> dict[str, np.ndarray]:
        """The weight updates of the timed step. `shown` holds the loss and gradients from before it."""
        subject = self.subject
        weights = list(subject.weights.values())
        before = subject.read(weights)
        found = self._step()
        same_draw = not random or np.isclose(found["loss"], shown["loss"], rtol=SAME_LOSS, atol=0)
        for (name, weight), old, new in zip(subject.weights.items(), before, subject.read(weights)):
            if name not in subject.trainable:
                found[f"state.{name}"] = new
                continue
            wide = np.promote_types(old.dtype, np.float32)
            found[f"update.{name}"] = update = np.asarray(new.astype(wide) - old.astype(wide))
            # A constraint moves the weight again after the optimizer.
            if same_draw and weight.constraint is None:
                where = sampled(old.size)
                rows = [array.flat[where] for array in (old, shown[f"grad.{name}"], update)]
                found[f"steps.{name}"] = np.array(rows, wide)[:, None]
        return found


def prepare(steps: Steps) -> Program:
    training = Training(steps)

    def evidence(result: Any) -> dict[str, np.ndarray]:
        if steps.drew_random_numbers():
            program.read = None
        return training.evidence(result)

    program = Program(
        training.call,
        training.args,
        evidence,
        read=lambda logs, _: {"loss": steps.subject.host(logs["loss"])},
        reset=training.reset,
        fresh_args=training.place,
        details=dict(training.details),
    )
    return program
