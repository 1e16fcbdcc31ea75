"""Makes the tests' Keras models. It runs in a worker."""

import json
from pathlib import Path

import keras
import numpy as np
from keras import layers


def of_each_backend():
    """A factory for which Keras draws other weights on each backend."""
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((8,)), layers.Dense(4, activation="tanh")])


def save(folder):
    keras.utils.set_random_seed(0)
    z, a = keras.Input((3,), name="z"), keras.Input((5,), dtype="int32", name="a")
    dense = layers.Dense(2, kernel_initializer="zeros")
    two = keras.Model({"z": z, "a": a}, [dense(z), layers.Embedding(4, 2, embeddings_initializer="ones")(a)])
    dense.bias.assign(np.array([3.0, 4.0]))
    a = keras.Input((None,), dtype="int32", name="a")
    out = [layers.Dense(2)(z), layers.Embedding(4, 2)(a)]
    inner, base = keras.Input((3,)), keras.Sequential([keras.Input((3,)), layers.Dense(3)])
    shared = keras.Model(inner, layers.Dense(3)(inner))
    models = {
        "nested": keras.Model(z, base(shared(shared(z)))),
        "two": two,
        "dense": keras.Sequential([keras.Input((3,)), layers.Dense(2)]),
        "random": keras.Sequential([keras.Input((64,)), layers.Dropout(0.5), layers.Dense(8)]),
        "list": keras.Model([z, a], out),
        "tuple": keras.Model((z, a), out),
        "dict": keras.Model({"z": z, "a": a}, out),
        "half": keras.Sequential([keras.Input((3,), name="x"), layers.Dense(2, dtype="mixed_float16")]),
        "lambda": keras.Sequential([keras.Input((3,)), layers.Lambda(lambda x: x, output_shape=(3,))]),
    }
    for name, model in models.items():
        model.save(f"{folder}/{name}.keras")
    orders = {name: [tensor.name for tensor in model.inputs] for name, model in models.items()}
    Path(folder, "inputs.json").write_text(json.dumps(orders))
