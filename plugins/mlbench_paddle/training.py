"""An optimizer step, with paddle.optimizer."""

from __future__ import annotations

from typing import Any, Sequence

import paddle
from paddle.base.framework import EagerParamBase

from mlbench.worker import Function, Optimizer
from mlbench.worker.parts.training import LossTrainer
from mlbench_paddle.runtime import PaddleRuntime


def _native(o: Optimizer, weights: list[Any]) -> Any:
    """Updates all the weights in one kernel call, where the optimizer supports it."""
    rate, optimizers = o.learning_rate, paddle.optimizer
    merged = all(weight.dtype != paddle.float64 for weight in weights)
    if o.name == "momentum":
        return optimizers.Momentum(rate, o.momentum, weights, use_multi_tensor=merged)
    if o.name == "adam":
        return optimizers.Adam(rate, o.momentum, o.decay, o.epsilon, weights, use_multi_tensor=merged)
    if o.name == "adamw":
        return optimizers.AdamW(rate, o.momentum, o.decay, o.epsilon, weights, o.weight_decay)
    if o.name == "rmsprop":
        return optimizers.RMSProp(rate, rho=o.decay, epsilon=o.epsilon, parameters=weights)
    if o.name == "adadelta":
        return optimizers.Adadelta(rate, epsilon=o.epsilon, rho=o.decay, parameters=weights)
    return optimizers.SGD(rate, weights)


class PaddleTrainer(LossTrainer):
    def build(self, runtime: PaddleRuntime, loss: Function, weights: Sequence[Any]) -> None:
        weights = [w if isinstance(w, EagerParamBase) else EagerParamBase.from_tensor(w) for w in weights]
        self._weights = weights
        self._initial = [weight.numpy() for weight in weights]
        self._loss = loss = runtime.compiled(loss)
        self._native = native = _native(self.optimizer, weights)
        self.description = f"paddle.optimizer.{type(native).__name__}"

        def step(*data: Any) -> paddle.Tensor:
            value = loss(*weights, *data)
            value.backward()
            native.step()
            native.clear_grad(set_to_zero=False)
            return value

        self.call = step

    def weights(self) -> Sequence[Any]:
        return self._weights

    def gradients(self) -> Sequence[Any]:
        found = paddle.grad(self._loss(*self._weights, *self.args), self._weights, allow_unused=True)
        return [paddle.zeros_like(w) if g is None else g for w, g in zip(self._weights, found)]

    def reset(self) -> None:
        for weight, initial in zip(self._weights, self._initial):
            weight.set_value(initial)
        # Adam keeps the powers of its betas, which start at beta ** 1.
        starts = {"beta1_pow": self.optimizer.momentum, "beta2_pow": self.optimizer.decay}
        for name, slot in self._native.state_dict().items():
            slot.fill_(next((start for key, start in starts.items() if key in name), 0.0))


trainer = PaddleTrainer
mean_squared_error = paddle.nn.functional.mse_loss
