"""Loading a saved Keras model."""

import os
import time
from typing import Any

import keras

from mlbench.kinds.keras_file import KerasFileSpec, keras2
from mlbench.worker import Failure, Program, Runtime, errors
from mlbench.worker.keras import models as keras_models


def prepare(runtime: Runtime, spec: KerasFileSpec) -> Program:
    keras_models.start(runtime)
    path = keras2.upgraded(spec.path, runtime.job.folder)
    start = time.perf_counter()
    model = load(path)
    seconds = time.perf_counter() - start
    program = keras_models.prepare(runtime, model, spec.inputs, keep_weights=True)
    program.model, program.load_seconds = model, seconds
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
