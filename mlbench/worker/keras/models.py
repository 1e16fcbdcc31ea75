"""Running any Keras layer or model in a job's mode.

The job needs KERAS_BACKEND in its environment. It should preload this module and the plugin's `keras_steps`.
"""

from __future__ import annotations

import random
import warnings
from typing import Any, Callable, Mapping

import keras
import numpy as np

from mlbench.worker import errors, parts, values
from mlbench.worker.keras import loop as keras_loop
from mlbench.worker.keras import training as keras_training
from mlbench.worker.keras.draws import draws
from mlbench.worker.outcomes import Failure, Unsupported
from mlbench.worker.parts.keras_steps import KerasStepsPart, Steps
from mlbench.worker.parts.keras_subject import Subject
from mlbench.worker.program import Program, leaves
from mlbench.worker.runtime import Runtime
from mlbench.worker.user.calls import VIEW_NOTE


def start(runtime: Runtime) -> None:
    """Apply the job's settings to Keras, whatever keras.json says. Call it before making a layer."""
    dtype = runtime.settings.dtype
    if keras.backend.backend() != runtime.backend.keras:
        raise Unsupported(
            f"Keras runs on {keras.backend.backend()} in this worker, not on {runtime.backend.name}; check "
            "that your code does not set KERAS_BACKEND"
        )
    keras.config.set_image_data_format("channels_last")
    # Losses and learning rates are held in this.
    keras.config.set_floatx("float64" if dtype == "float64" else "float32")
    keras.config.set_dtype_policy(dtype)
    if dtype == "float64" and hasattr(keras.config, "set_x64_mode"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*does not match Keras's `x64_mode")
            keras.config.set_x64_mode("explicit_x64")
    # Layers take their seeds from here. keras.utils.set_random_seed would import TensorFlow.
    random.seed(runtime.settings.seed)
    parts.load(runtime.backend, KerasStepsPart).steps.start(runtime)


def prepare(
    runtime: Runtime, layer: Any, dtypes: Mapping[str, str], as_list: bool = False, keep_weights: bool = False
) -> Program:
    """Build the layer, seed its weights unless `keep_weights`, and prepare the step or Keras's own loop.

    The inputs are its arguments, or with `as_list` one list. A functional model gets the nest that it
    was made with. `dtypes` names the inputs, in order.
    """
    settings = runtime.settings
    if settings.mode not in STEPS or (settings.loop == "keras" and settings.mode == "grad"):
        raise Unsupported(
            f"Keras has no mode={settings.mode} with loop={settings.loop}; use mode=infer or train"
        )
    start(runtime)
    subject = Subject(runtime, layer, dtypes, as_list)
    if not keep_weights:
        subject.seed_weights()
    if settings.mode != "infer" and not (subject.float_outputs and (subject.floats or subject.trainable)):
        raise Unsupported(
            "there is nothing to differentiate: that takes a float input or weight, and a float output; "
            "use mode=infer"
        )
    notes = _allow_jit(subject) if settings.compile == "jit" else []

    steps = parts.load(runtime.backend, KerasStepsPart).steps(subject)
    program = keras_loop.prepare(steps) if settings.loop == "keras" else STEPS[settings.mode](steps)
    program.notes += notes
    # As a stateful recurrent layer does.
    program.may_keep_state = True
    evidence = program.evidence

    def confirmed(result: Any) -> dict[str, np.ndarray]:
        steps.confirm_compiled()
        return evidence(result)

    program.evidence = confirmed
    return program


def _allow_jit(subject: Subject) -> list[str]:
    """Keras ignores `jit_compile=True`, with a warning, if any layer has `supports_jit` off."""
    opposed = [layer for layer in subject.layers() if not layer.supports_jit]
    if not opposed:
        return []
    for layer in opposed:
        layer.supports_jit = True
    names = ", ".join(sorted({type(layer).__name__ for layer in opposed}))
    runtime, explain = subject.runtime, subject.runtime.explain

    def explain_forced(error: Exception) -> Failure | None:
        if (known := explain(error)) or not _runs_eagerly(subject):
            return known
        return Unsupported(
            f"{names} cannot be jit-compiled on {runtime.backend.name}, as Keras declares with "
            f"supports_jit=False; use compile=eager. {errors.summary(error)}"
        )

    # Compilation may fail as late as the first call, which is timed and so cannot be wrapped.
    runtime.explain = explain_forced  # type: ignore[method-assign]
    return [
        f"Keras would not jit-compile {names} by itself (supports_jit=False); mlbench forced it for "
        "compile=jit"
    ]


def _runs_eagerly(subject: Subject) -> bool:
    """If not, compiling is not what is wrong."""
    try:
        subject.function(training=subject.runtime.settings.mode != "infer")(*subject.place())
    except Exception:
        return False
    return True


def _infer(steps: Steps) -> Program:
    subject = steps.subject
    inputs = subject.place()

    def evidence(result: Any) -> dict[str, np.ndarray]:
        if any(steps.is_view(output, given) for output in leaves(result) for given in inputs):
            program.notes.append(VIEW_NOTE)
        return _with_draws(steps, program, subject.fetch_outputs, result)

    program = Program(steps.forward(), inputs, evidence, fresh_args=subject.place)
    program.read = lambda result, _: subject.fetch_outputs(result)
    return program


def _grad(steps: Steps) -> Program:
    subject, runtime = steps.subject, steps.runtime
    names = [*subject.float_inputs, *subject.trainable]

    def cotangent(index: int) -> Any:
        shape, dtype = subject.outputs[index]
        return runtime.put(values.cotangent(runtime.settings.seed, index, shape, dtype), dtype)

    def build() -> tuple[Any, tuple[Any, ...]]:
        return steps.backward(subject.place(), [cotangent(index) for index in subject.float_outputs])

    def fetch(result: Any) -> dict[str, np.ndarray]:
        outputs, gradients = result
        found = {f"grad.{name}": subject.host(gradient) for name, gradient in zip(names, gradients)}
        return {**subject.fetch_outputs(outputs), **found}

    def evidence(result: Any) -> dict[str, np.ndarray]:
        return _with_draws(steps, program, fetch, result)

    # New arguments go through `backward` too, since it may have to mark them.
    program = Program(*build(), evidence=evidence, fresh_args=lambda: build()[1])
    program.read = lambda result, _: fetch(result)
    return program


def _with_draws(
    steps: Steps, program: Program, fetch: Callable[[Any], dict[str, np.ndarray]], result: Any
) -> dict[str, np.ndarray]:
    found = fetch(result)
    if steps.drew_random_numbers():
        program.read = None
        found.update(draws(lambda: fetch(program.call(*program.args)), steps.subject.arrays))
    return found


STEPS = {"infer": _infer, "grad": _grad, "train": keras_training.prepare}
