"""Keras on TensorFlow."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from mlbench.worker import Function
from mlbench.worker.parts.keras_steps import Steps
from mlbench_tf.gradients import lies_in, with_gradients


class TensorFlowSteps(Steps):
    def _compiled(self, function: Function) -> Function:
        if self.runtime.settings.compile == "eager":
            return function
        # Keras traces its own steps without AutoGraph too.
        return self.runtime.forward(tf.autograph.experimental.do_not_convert(lambda *args: function(*args)))

    def forward(self) -> Function:
        return self._compiled(self.subject.function(training=False))

    def backward(self, inputs: Sequence[Any], cotangents: Sequence[Any]) -> tuple[Function, tuple[Any, ...]]:
        subject, function = self.subject, self.subject.function(training=True)
        # Captured and not passed: as an argument, a variable is not the one that the layer reads.
        weights = [weight.value for weight in subject.trainable.values()]
        first = len(weights)
        wrt = [*(first + index for index in subject.floats), *range(first)]
        step = with_gradients(
            lambda *args: function(*args[first:]),
            first + len(inputs),
            wrt,
            subject.float_outputs,
            copy_views=not self.runtime.kernels.xla,
        )
        return self._compiled(lambda *args: step(*weights, *args)), (*inputs, *cotangents)

    def differentiate(self, model: Any) -> Function:
        weights = [weight.value for weight in model.trainable_weights]
        return self._compiled(lambda batch: _loss_and_gradients(model, batch, weights))

    def differentiate_inputs(self, model: Any) -> Function:
        subject = self.subject
        # Assigning to a variable keeps a gradient from being pruned, and copies nothing.
        kept = [tf.Variable(tf.zeros(shape, dtype)) for shape, dtype in subject.float_inputs.values()]

        def train_step(batch: Any) -> dict[str, Any]:
            loss, gradients = _loss_and_gradients(model, batch, [batch[0][i] for i in subject.floats])
            for variable, gradient in zip(kept, gradients):
                variable.assign(tf.cast(gradient, variable.dtype))
            return {"loss": loss}

        model.train_step = train_step
        return lambda: kept

    def is_view(self, output: Any, source: Any) -> bool:
        return output.dtype == source.dtype and output.dtype.is_floating and lies_in(output, source)


def _loss_and_gradients(model: Any, batch: Any, sources: list[Any]) -> tuple[Any, list[Any]]:
    inputs, targets = batch[:2]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        loss = model.compute_loss(inputs, targets, model(inputs, training=True))
    gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
    return loss, [tf.convert_to_tensor(gradient) for gradient in gradients]


steps = TensorFlowSteps
