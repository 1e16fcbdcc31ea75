"""The hyperparameters that every backend trains with. None uses weight decay."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Optimizer:
    name: str
    learning_rate: float
    # Momentum's factor, Adam's beta1.
    momentum: float = 0.0
    # The decay of the mean squared gradient: Adam's beta2, and rho in RMSprop and Adadelta.
    decay: float = 0.0
    epsilon: float = 0.0


OPTIMIZERS = {
    optimizer.name: optimizer
    for optimizer in (
        Optimizer("sgd", 0.01),
        Optimizer("momentum", 0.01, momentum=0.9),
        Optimizer("adam", 0.001, momentum=0.9, decay=0.999, epsilon=1e-8),
        Optimizer("rmsprop", 0.001, decay=0.9, epsilon=1e-8),
        Optimizer("adadelta", 1.0, decay=0.95, epsilon=1e-6),
    )
}


def named_optimizer(name: str, learning_rate: float | None = None) -> Optimizer:
    return replace(OPTIMIZERS[name], learning_rate=learning_rate or OPTIMIZERS[name].learning_rate)
