"""The hyperparameters that every backend trains with."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mlbench.settings import Settings


@dataclass(frozen=True)
class Optimizer:
    name: str
    learning_rate: float
    # Momentum's factor, Adam's beta1.
    momentum: float = 0.0
    # The decay of the mean squared gradient: Adam's beta2, and rho in RMSprop and Adadelta.
    decay: float = 0.0
    epsilon: float = 0.0
    # Decoupled: each step takes this share of a weight times the rate, and the gradient knows nothing of it.
    weight_decay: float = 0.0


OPTIMIZERS = {
    optimizer.name: optimizer
    for optimizer in (
        Optimizer("sgd", 0.01),
        Optimizer("momentum", 0.01, momentum=0.9),
        Optimizer("adam", 0.001, momentum=0.9, decay=0.999, epsilon=1e-8),
        Optimizer("adamw", 0.001, momentum=0.9, decay=0.999, epsilon=1e-8, weight_decay=0.01),
        Optimizer("rmsprop", 0.001, decay=0.9, epsilon=1e-8),
        Optimizer("adadelta", 1.0, decay=0.95, epsilon=1e-6),
    )
}


def chosen_optimizer(settings: Settings, own_rate: float | None = None) -> Optimizer:
    """Its rate is the setting's, or else the benchmark's own, or else the optimizer's usual one."""
    usual = OPTIMIZERS[settings.optimizer]
    return replace(usual, learning_rate=float(settings.learning_rate or own_rate or usual.learning_rate))
