"""One Dense layer in each of Keras's three ways to write a model, for the `keras_call_styles` experiment."""

from __future__ import annotations

from typing import Any

import keras


class Subclassed(keras.Model):
    def __init__(self, units: int) -> None:
        super().__init__()
        self.dense = keras.layers.Dense(units)

    def build(self, shape: tuple[int, ...]) -> None:
        self.dense.build(shape)

    def call(self, x: Any) -> Any:
        return self.dense(x)


def functional(units: int) -> Any:
    x = keras.Input((units,))
    return keras.Model(x, keras.layers.Dense(units)(x))


def sequential(units: int) -> Any:
    return keras.Sequential([keras.Input((units,)), keras.layers.Dense(units)])
