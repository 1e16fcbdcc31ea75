"""A saved Keras model, run with its own weights."""

from __future__ import annotations

import os

import keras

from mlbench.worker import errors, keras_models
from mlbench.worker.outcomes import Failure
from mlbench.worker.program import Program
from mlbench.worker.runtime import Runtime


def prepare(runtime: Runtime) -> Program:
    path, inputs = runtime.job.payload["path"], runtime.job.payload["inputs"]
    keras_models.start(runtime)
    try:
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    except MemoryError:
        raise
    except Exception as error:
        raise Failure(
            f"Keras cannot load {os.path.basename(path)}. If it is corrupt, save it again; if it has classes "
            f"of your own, build it in a `factory`. {errors.summary(error)}"
        ) from error
    return keras_models.prepare(runtime, model, list(inputs), keep_weights=True, dtypes=inputs)
