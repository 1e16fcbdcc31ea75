"""Keras on PyTorch."""

from __future__ import annotations

import contextlib
from typing import Any, Sequence

import keras
import torch

from mlbench.worker import Function, Unsupported
from mlbench.worker.parts.keras_steps import Steps
from mlbench.worker.parts.keras_subject import Subject

# Keeps Keras on the runtime's device for the whole process. By default it uses a GPU if there is one.
_device = contextlib.ExitStack()


class TorchSteps(Steps):
    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        # Keras's Dropout draws from torch's own generator, and leaves its seed generator as it is.
        self._generator = torch.default_generator
        if self.runtime.cuda:
            self._generator = torch.cuda.default_generators[self.runtime.device.index]
        self._first_state = self._generator.get_state()

    @staticmethod
    def start(runtime: Any) -> None:
        _device.close()
        _device.enter_context(keras.device(str(runtime.device)))

    def forward(self) -> Function:
        self.subject.layer.eval()
        return super().forward()

    def backward(self, inputs: Sequence[Any], cotangents: Sequence[Any]) -> tuple[Function, tuple[Any, ...]]:
        subject, function, count = self.subject, self.subject.function(training=True), len(inputs)
        args = (*inputs, *(weight.value for weight in subject.trainable.values()))
        wrt = [*subject.floats, *range(count, len(args))]
        step = self.runtime.backward(lambda *args: function(*args[:count]), args, wrt, subject.float_outputs)
        return step, (*args, *cotangents)

    def differentiate(self, model: Any) -> Function:
        weights = [weight.value for weight in model.trainable_weights]
        return lambda batch: _loss_and_gradients(model, batch[0], batch[1], weights)

    def differentiate_inputs(self, model: Any) -> Function:
        floats = self.subject.floats
        kept: list[torch.Tensor] = []

        def train_step(batch: Any) -> dict[str, Any]:
            inputs, targets = batch[:2]
            sources = [inputs[index].requires_grad_() for index in floats]
            loss, kept[:] = _loss_and_gradients(model, inputs, targets, sources)
            return {"loss": loss.detach()}

        model.train_step = train_step
        return lambda: kept

    def drew_random_numbers(self) -> bool:
        return super().drew_random_numbers() or not self._generator.get_state().equal(self._first_state)

    def rewind(self) -> None:
        self._generator.set_state(self._first_state)

    def is_view(self, output: Any, source: Any) -> bool:
        if not isinstance(output, torch.Tensor):
            return False
        return output.untyped_storage().data_ptr() == source.untyped_storage().data_ptr()

    def confirm_compiled(self) -> None:
        if self.runtime.settings.compile == "jit":
            from mlbench_torch import compiler

            compiler.require_graph()


def _loss_and_gradients(model: Any, inputs: Any, targets: Any, sources: list[Any]) -> tuple[Any, Any]:
    loss = model.compute_loss(inputs, targets, model(inputs, training=True))
    if not loss.requires_grad:
        raise Unsupported("on torch no gradient flows through this layer; use mode=infer")
    return loss, torch.autograd.grad(loss, sources, materialize_grads=True)


steps = TorchSteps
