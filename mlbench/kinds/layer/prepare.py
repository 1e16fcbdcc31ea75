"""Making a Keras layer from its name and arguments."""

from __future__ import annotations

import inspect
from typing import Any

import keras

from mlbench.errors import unknown
from mlbench.kinds.layer import LayerSpec
from mlbench.worker import Failure, Program, Runtime
from mlbench.worker.keras import models as keras_models


def prepare(runtime: Runtime, spec: LayerSpec) -> Program:
    keras_models.start(runtime)
    notes: list[str] = []
    program = keras_models.prepare(runtime, make(spec.name, spec.args, notes), spec.inputs, spec.as_list)
    program.notes += notes
    return program


def make(name: str, args: dict[str, Any], notes: list[str]) -> Any:
    classes: dict[str, Any] = {
        key: value for key, value in vars(keras.layers).items() if inspect.isclass(value)
    }
    if name not in classes:
        raise Failure(unknown("Keras layer", name, classes))
    given = {key: _value(value, notes) for key, value in args.items()}
    notes += [
        f"{key} is ignored: mlbench gives every backend the same seeded weights"
        for key in args
        if key.endswith("_initializer")
    ]
    # The weights are overwritten anyway, and JAX takes longer to compile a random initializer than a step.
    own = inspect.signature(classes[name].__init__).parameters
    blank = {key: "zeros" for key in own if key.endswith("_initializer")}
    try:
        return classes[name](**{**blank, **given})
    except (TypeError, ValueError) as error:
        ours = (each for each in classes[name].__mro__ if issubclass(each, keras.layers.Layer))
        valid = {key for each in ours for key in inspect.signature(each.__init__).parameters}
        for key in sorted(given.keys() - valid):
            if key in str(error):
                raise Failure(unknown(f"{name} argument", key, sorted(valid - {"self", "kwargs"}))) from error
        raise


def _value(value: Any, notes: list[str]) -> Any:
    if isinstance(value, dict) and "layer" in value:
        return make(value["layer"], value.get("args", {}), notes)
    if not isinstance(value, list):
        return value
    items = [_value(item, notes) for item in value]
    # Given a list for a shape, Keras imports TensorFlow to see whether it is one of its types.
    return items if any(isinstance(item, keras.layers.Layer) for item in items) else tuple(items)
