"""A user's tf.Module. Its variables keep the dtype that they were made with."""

from __future__ import annotations

import math
from typing import Any, Callable, Sequence

import tensorflow as tf

from mlbench.worker.parts.modules import Module


class Adapter(Module):
    native = tf.Module
    seed = staticmethod(tf.random.set_seed)

    def build(self, call: Callable[[], Any]) -> None:
        call()

    def weights(self) -> list[Any]:
        return list(self.module.variables)

    def is_trainable(self, weight: tf.Variable) -> bool:
        return weight.trainable

    def fan_in(self, shape: Sequence[int]) -> int:
        return math.prod(shape[:-1])

    def assign(self, weight: tf.Variable, value: Any) -> None:
        weight.assign(value)

    def buffers(self) -> list[Any]:
        return [variable for variable in self.weights() if not variable.trainable]
