"""Preparing what the user's factory returns."""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np

from mlbench.worker import modules
from mlbench.worker.loading import report_peers
from mlbench.worker.modules import Module
from mlbench.worker.outcomes import Failure, Unsupported
from mlbench.worker.program import Program
from mlbench.worker.runtime import Runtime
from mlbench.worker.user_calls import Calls
from mlbench.worker.user_programs import Programs

# What a contender may report about its peers, besides the shapes of its weights.
RANDOM = "random"
WITHOUT_DROPOUT = "without dropout"


def prepare(runtime: Runtime) -> Program:
    calls, backend = Calls(runtime), runtime.backend
    adapter = backend.part("modules").Adapter if backend.has_part("modules") else Module
    _seed(runtime, adapter)
    factory = calls.code.bound()
    made = _make(calls, factory, adapter)
    if _is_keras(made):
        return _keras(calls, made)
    # A bound method, such as `model.encode`, uses its module's weights.
    owner = getattr(made, "__self__", made)
    if not isinstance(owner, adapter.native):
        adapter = Module
    _require_layout(calls, adapter)
    return _native(calls, made, adapter(runtime, owner))


def _seed(runtime: Runtime, adapter: type[Module]) -> None:
    """For what is random in the user's code but is no weight of a module."""
    seed = runtime.settings.seed % 2**32
    random.seed(seed)
    np.random.seed(seed)
    adapter.seed(seed)


def _make(calls: Calls, factory: Any, adapter: type[Module]) -> Any:
    runtime, had_keras = calls.runtime, "keras" in sys.modules
    if had_keras and runtime.backend.keras:
        from mlbench.worker import keras_models

        keras_models.start(runtime)
    _seed(runtime, adapter)
    made = factory()
    if _is_keras(made) and not had_keras:
        # The factory imported Keras itself, so its layers were made before the settings could be applied.
        return _make(calls, factory, adapter)
    if not callable(made):
        raise Failure(f"{calls.code} returned {type(made).__name__}; it must return a model or a callable")
    return made


def _is_keras(made: Any) -> bool:
    return "keras" in sys.modules and isinstance(made, sys.modules["keras"].Layer)


def _require_layout(calls: Calls, adapter: type[Module]) -> None:
    layout = calls.runtime.settings.layout
    if layout not in adapter.layouts:
        raise Unsupported(
            f"what {calls.code} returns takes its inputs as they are written and has no layout={layout}; "
            "use layout=native"
        )


def _keeps_weights(calls: Calls) -> bool:
    return calls.runtime.job.payload.get("keep_weights", False)


def _keras(calls: Calls, layer: Any) -> Program:
    from mlbench.worker import keras_models

    runtime, keep = calls.runtime, _keeps_weights(calls)
    _require_layout(calls, Module)
    program = keras_models.prepare(runtime, layer, list(calls.dtypes), keep_weights=keep, dtypes=calls.dtypes)
    shapes = [(tuple(weight.shape), weight.trainable) for weight in layer.weights]
    report_peers(
        runtime.job, "own" if keep and runtime.settings.mode == "infer" else f"keras {keep} {shapes}"
    )
    program.settings["layout"] = None
    return calls.guard(program)


def _native(calls: Calls, function: Any, module: Module) -> Program:
    runtime, keep = calls.runtime, _keeps_weights(calls)
    training = runtime.settings.mode != "infer"
    calls.put = module.put
    module.train(False)
    module.build(lambda: function(*calls.inputs()))
    if not keep:
        modules.seed_weights(module)
    restore = module.snapshot()
    weights = modules.named_weights(module)
    trainable = {name: weight for name, weight in weights.items() if module.is_trainable(weight)}
    module.train(training)
    before = module.random_state()
    programs = Programs(calls, function, trainable)
    program = programs.build()
    restore()
    evidence, reset = program.evidence, program.reset

    def reset_all() -> None:
        restore()
        if reset:
            reset()

    def evidence_without_randomness(result: Any) -> dict[str, np.ndarray]:
        # Variants with their own weights claim to compute the same, whatever shapes those have.
        peers = ["own" if keep else str(sorted(weights)), str(sorted(trainable)) if training else ""]
        if training and module.random_state() != before:
            # No two compilers draw the same masks, so the check takes a second program, in eval mode.
            peers.append(WITHOUT_DROPOUT)
            reset_all()
            module.train(False)
            state, calm = module.random_state(), programs.build()
            found = calm.evidence(calm.call(*calm.args))
        else:
            state, found = before, evidence(result)
        still_random = module.random_state() != state
        module.train(training)
        report_peers(runtime.job, RANDOM if still_random else " ".join(peers).strip())
        return found

    program.evidence, program.reset = evidence_without_randomness, reset_all
    has_images = any(len(tensor.shape) == 4 for tensor in program.args[: len(calls.dtypes)])
    program.settings["layout"] = module.layout if has_images else None
    program.details["parameters"] = sum(int(np.prod(tuple(w.shape))) for w in weights.values()) or None
    if training and type(module) is Module:
        program.notes.append("it is no module and shows no weights, so only its inputs are differentiated")
    return program
