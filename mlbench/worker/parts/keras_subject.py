"""A Keras layer or model that has been built for a job's inputs."""

from __future__ import annotations

import functools
import math
from typing import Any, Mapping, Sequence

import keras
import numpy as np

from mlbench.worker import values
from mlbench.worker.graph import FLOATS
from mlbench.worker.outcomes import Unsupported
from mlbench.worker.program import leaves
from mlbench.worker.runtime import Function, Runtime

__all__ = ["Subject"]

# Ranges for weights that multiply or divide, by name suffix. The others are normal with mean 0.
RANGES = {"variance": (0.5, 1.5), "gamma": (0.8, 1.2), "scale": (0.8, 1.2), "alpha": (0.1, 0.4)}
# The standard deviation of biases and other vectors.
BIAS_SCALE = 0.1
DEPTHWISE = (keras.layers.DepthwiseConv1D, keras.layers.DepthwiseConv2D)


class Subject:
    def __init__(self, runtime: Runtime, layer: Any, dtypes: Mapping[str, str], as_list: bool) -> None:
        """`dtypes` names the job's inputs, in order."""
        self.runtime, self.layer, self.dtypes = runtime, layer, dict(dtypes)
        self.arrays = [runtime.job.array(name) for name in dtypes]
        # The positions of the inputs that can be differentiated.
        self.floats = [index for index, dtype in enumerate(dtypes.values()) if dtype in FLOATS]
        # Their shapes and dtypes, by name.
        inputs = zip(dtypes.items(), self.arrays)
        self.float_inputs = {name: (array.shape, dtype) for (name, dtype), array in inputs if dtype in FLOATS}
        self._nest = _nest(layer, as_list)
        self.outputs = self._build()
        self.float_outputs = [index for index, (_, dtype) in enumerate(self.outputs) if dtype in FLOATS]
        # Keras numbers the names of layers as it makes them, so only a weight's position identifies it.
        self.weights = {f"w{index}.{weight.name}": weight for index, weight in enumerate(layer.weights)}
        trainable = set(map(id, layer.trainable_weights))
        self.trainable = {name: weight for name, weight in self.weights.items() if id(weight) in trainable}
        known = set(map(id, layer.weights))
        self._seeds = [variable for variable in layer.variables if id(variable) not in known]
        self._first_seeds = self.read(self._seeds)

    def _build(self) -> list[tuple[tuple[int, ...], str]]:
        """Make the weights, and give each output's shape and dtype."""
        call = self.function(training=False)
        symbols = (keras.KerasTensor(a.shape, dtype) for a, dtype in zip(self.arrays, self.dtypes.values()))
        outputs = leaves(call(*symbols))
        if any(None in output.shape for output in outputs):
            outputs = leaves(call(*self.place()))
        return [(tuple(output.shape), keras.backend.standardize_dtype(output.dtype)) for output in outputs]

    def layers(self) -> list[Any]:
        """The layer, and those inside it at any depth."""
        return self.layer._flatten_layers()

    def function(self, training: bool) -> Function:
        """The layer as a function of the job's inputs."""
        layer, nest = self.layer, self._nest
        if nest is None:
            return functools.partial(layer, training=training)
        return lambda *inputs: layer(nest(inputs), training=training)

    def place(self) -> tuple[Any, ...]:
        return tuple(
            self.runtime.put(self.runtime.job.array(name), dtype) for name, dtype in self.dtypes.items()
        )

    def host(self, tensor: Any) -> np.ndarray:
        # A copy, since the framework may update this memory in place.
        return np.array(self.runtime.get(tensor))

    def read(self, variables: Sequence[Any]) -> list[np.ndarray]:
        return [self.host(variable.value) for variable in variables]

    def write(self, variables: Sequence[Any], arrays: Sequence[np.ndarray]) -> None:
        for variable, array in zip(variables, arrays):
            variable.assign(self.runtime.put(array, self.runtime.dtype(variable.value)))

    def seeds_advanced(self) -> bool:
        """Whether a call so far has advanced one of the layer's seed generators."""
        return not all(map(np.array_equal, self._first_seeds, self.read(self._seeds)))

    def check_dtypes(self, dtypes: Sequence[str]) -> None:
        """Refuse outputs that show that the layer did not compute in the job's dtype."""
        asked = self.runtime.settings.dtype
        own = {layer.compute_dtype for layer in self.layers()}
        # A model in mixed precision often ends in a float32 layer.
        allowed = own if asked in own else {asked}
        for dtype in dtypes:
            if dtype in FLOATS and dtype not in allowed:
                name = self.runtime.backend.name
                raise Unsupported(
                    f"Keras on {name} returned {dtype} where {asked} was asked for; use another dtype or "
                    "backend"
                )

    def fetch_outputs(self, result: Any) -> dict[str, np.ndarray]:
        outputs = leaves(result)
        self.check_dtypes([self.runtime.dtype(output) for output in outputs])
        return {f"out.{index}": self.host(output) for index, output in enumerate(outputs)}

    def seed_weights(self) -> None:
        """Keras's initializers draw other values on each backend, and leave biases at zero."""
        seed = self.runtime.settings.seed
        depthwise = {id(layer.kernel) for layer in self.layers() if isinstance(layer, DEPTHWISE)}
        for name, weight in self.weights.items():
            if weight.dtype not in FLOATS:
                continue
            shape = tuple(weight.shape)
            bounds = RANGES.get(weight.name.rpartition("_")[2])
            if len(shape) < 2 or weight.name.endswith(("bias", "beta")):
                scale = BIAS_SCALE
            else:
                apart = id(weight) in depthwise or weight.name.startswith("depthwise")
                scale = 1 / math.sqrt(math.prod(shape[: -2 if apart else -1]) or 1)
            self.write([weight], [values.draw(seed, name, shape, weight.dtype, bounds, scale)])
        for layer in self.layers():
            # Unless it was given its statistics, it computes with copies of its weights.
            if isinstance(layer, keras.layers.Normalization) and layer.weights:
                layer.finalize_state()


def _nest(layer: Any, as_list: bool) -> Function | None:
    """A function that packs the inputs into one argument. None if they are passed separately."""
    if isinstance(layer, keras.Function) and keras.tree.is_nested(layer.input):
        structure = layer.input
        if isinstance(structure, list) and not any(map(keras.tree.is_nested, structure)):
            return list
        return functools.partial(keras.tree.pack_sequence_as, structure)
    return list if as_list else None
