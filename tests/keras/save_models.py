"""Saves the tests' models in the working directory."""

import keras
import numpy as np
from keras import layers

z, a = keras.Input((3,), name="z"), keras.Input((5,), dtype="int32", name="a")
dense = layers.Dense(2, kernel_initializer="zeros")
two = keras.Model({"z": z, "a": a}, [dense(z), layers.Embedding(4, 2, embeddings_initializer="ones")(a)])
dense.bias.assign(np.array([3.0, 4.0]))
two.save("two.keras")
keras.Sequential([keras.Input((64,)), layers.Dropout(0.5), layers.Dense(8)]).save("random.keras")
