"""Our optimizers as PopART's."""

from __future__ import annotations

from typing import Any

import popart

from mlbench.worker import Optimizer, Unsupported


def native(optimizer: Optimizer) -> Any:
    def values(**numbers: float) -> dict[str, tuple[float, bool]]:
        # True compiles the number into the program.
        given = {"LearningRate": optimizer.learning_rate, "WeightDecay": optimizer.weight_decay, **numbers}
        return {f"default{key}": (number, True) for key, number in given.items()}

    if optimizer.name in ("sgd", "momentum"):
        return popart.SGD(values(Momentum=optimizer.momentum))
    if optimizer.name in ("adam", "adamw"):
        numbers = values(Beta1=optimizer.momentum, Beta2=optimizer.decay, Eps=optimizer.epsilon)
        return popart.Adam(numbers, weight_decay_mode=popart.WeightDecayMode.Decay)
    # `rmsprop_tf_variant` has epsilon inside the root, as we do, but starts the mean square at 1 and not 0.
    modes = {"rmsprop": popart.AdaptiveMode.RMSProp, "adadelta": popart.AdaptiveMode.AdaDelta}
    if optimizer.name not in modes:
        raise Unsupported(f"popart has no optimizer={optimizer.name}")
    numbers = values(Alpha=optimizer.decay, Momentum=0.0, Eps=optimizer.epsilon)
    return popart.Adaptive(numbers, mode=modes[optimizer.name])
