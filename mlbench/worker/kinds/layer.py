"""A Keras layer, made from its name and arguments or loaded from a file. One server can run both."""

from __future__ import annotations

import difflib
import inspect
import os
from typing import Any, Iterable

import keras

from mlbench.worker import errors
from mlbench.worker.keras import models as keras_models
from mlbench.worker.outcomes import Failure
from mlbench.worker.program import Program
from mlbench.worker.runtime import Runtime


def prepare(runtime: Runtime) -> Program:
    payload = runtime.job.payload
    keras_models.start(runtime)
    notes: list[str] = []
    saved, inputs = "path" in payload, payload["inputs"]
    layer = load(payload["path"]) if saved else make(payload["layer"], payload["args"], notes)
    as_list = payload.get("as_list", False)
    program = keras_models.prepare(runtime, layer, list(inputs), as_list, keep_weights=saved, dtypes=inputs)
    program.notes += notes
    return program


def load(path: str) -> Any:
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except MemoryError:
        raise
    except Exception as error:
        raise Failure(
            f"Keras cannot load {os.path.basename(path)}. If it is corrupt, save it again; if it has classes "
            f"of your own, build it in a `factory`. {errors.summary(error)}"
        ) from error


def make(name: str, args: dict[str, Any], notes: list[str]) -> Any:
    classes: dict[str, Any] = {
        key: value for key, value in vars(keras.layers).items() if inspect.isclass(value)
    }
    if name not in classes:
        raise Failure(_unknown("Keras layer", name, classes))
    given = {key: _value(value, notes) for key, value in args.items()}
    notes += [f"the weights are seeded, whatever {key} says" for key in args if key.endswith("_initializer")]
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
                raise Failure(_unknown(f"{name} argument", key, valid - {"self", "kwargs"})) from error
        raise


def _value(value: Any, notes: list[str]) -> Any:
    if isinstance(value, dict) and "layer" in value:
        return make(value["layer"], value.get("args", {}), notes)
    if not isinstance(value, list):
        return value
    items = [_value(item, notes) for item in value]
    # Given a list for a shape, Keras imports TensorFlow to see whether it is one of its types.
    return items if any(isinstance(item, keras.layers.Layer) for item in items) else tuple(items)


def _unknown(what: str, name: str, valid: Iterable[str]) -> str:
    names = {each.lower(): each for each in valid}
    nearest = difflib.get_close_matches(name.lower(), sorted(names), n=1, cutoff=0)[0]
    return f"unknown {what} {name!r}. Did you mean {names[nearest]!r}?"
