"""Preparing what the user's factory returns."""

from __future__ import annotations

import math
import sys
import time
from typing import Any

import numpy as np

from mlbench.worker import Failure, Program, Runtime, Settings, Unsupported, parts
from mlbench.worker.messages import PeerGroup
from mlbench.worker.parts import modules
from mlbench.worker.parts.modules import Module, ModulesPart
from mlbench.worker.user.calls import Calls, CodeSpec
from mlbench.worker.user.programs import Programs
from mlbench.worker.user.resets import Reset

RANDOM = PeerGroup(
    None,
    unchecked="not checked: its outputs are random even in eval mode; turn that off, or seed it in a `reset`",
)


def prepare(runtime: Runtime, spec: CodeSpec) -> Program:
    calls, backend = Calls(runtime, spec), runtime.backend
    adapter = parts.load(backend, ModulesPart).Adapter if parts.has(backend, ModulesPart) else Module
    calls.seed()
    adapter.seed(runtime.settings.seed)
    factory = calls.code.bound()
    start = time.perf_counter()
    made = _make(calls, factory, adapter)
    seconds = time.perf_counter() - start
    program = _keras(calls, made) if _is_keras(made) else _native(calls, made, adapter)
    program.load_seconds, program.details["returns"] = seconds, _sort_of(made, adapter)
    return program


def _native(calls: Calls, made: Any, adapter: type[Module]) -> Program:
    # A bound method, such as `model.encode`, uses its module's weights.
    owner = getattr(made, "__self__", made)
    if not isinstance(owner, adapter.native):
        adapter = Module
        _require_dtype(calls)
    _require_layout(calls, adapter)
    reset = Reset(calls, made) if calls.reset else None
    program = _Native(calls, made, adapter(calls.runtime, owner), reset).program()
    return reset.apply(program) if reset else program


def _make(calls: Calls, factory: Any, adapter: type[Module]) -> Any:
    runtime, had_keras = calls.runtime, "keras" in sys.modules
    if had_keras and runtime.backend.keras:
        from mlbench.worker.keras import models as keras_models

        keras_models.start(runtime)
    calls.seed()
    adapter.seed(runtime.settings.seed)
    made = factory()
    if _is_keras(made) and not had_keras:
        # The factory imported Keras itself, so its layers were made before the settings could be applied.
        return _make(calls, factory, adapter)
    if not callable(made):
        raise Failure(f"{calls.code} returned {type(made).__name__}; it must return a model or a callable")
    return made


def _is_keras(made: Any) -> bool:
    return "keras" in sys.modules and isinstance(made, sys.modules["keras"].Layer)


def _sort_of(made: Any, adapter: type[Module]) -> str:
    """For the lines that run it without mlbench."""
    if _is_keras(made):
        return "keras.Function" if isinstance(made, sys.modules["keras"].Function) else "keras.Layer"
    if isinstance(made, adapter.native):
        return "module"
    return "method" if isinstance(getattr(made, "__self__", None), adapter.native) else "callable"


def _require_layout(calls: Calls, adapter: type[Module]) -> None:
    layout = calls.runtime.settings.layout
    if layout not in adapter.layouts:
        raise Unsupported(
            f"layout={layout} does not apply to what {calls.code} returns, which takes its inputs as they "
            "are written; use layout=native"
        )


def _require_dtype(calls: Calls) -> None:
    """A plain callable exposes no weights to cast, so the dtype must come from its inputs or arguments."""
    settings = calls.runtime.settings
    carried = (*calls.dtypes.values(), *calls.code.args.values(), Settings.dtype)
    if settings.dtype not in carried:
        raise Unsupported(
            f"dtype={settings.dtype} would change nothing: {calls.code} returns a plain callable with no "
            "weights to cast, and no input follows that setting. Leave `dtype` out of a float input, or "
            "use dtype=float32"
        )


def _same_weights(runtime: Runtime, weights: str, as_written: bool, dropout_off: bool = False) -> PeerGroup:
    """Each framework holds its weights in its own order and layout, so a group has one backend."""
    backend = runtime.backend.name
    mode = "; checked in eval mode, to turn its randomness off" if dropout_off else ""
    scope = f"compared within {backend}, not across backends, which order their weights differently{mode}"
    return PeerGroup(f"{backend} {weights}{mode}", scope, as_written=as_written and not dropout_off)


def _keras(calls: Calls, layer: Any) -> Program:
    from mlbench.worker.keras import models as keras_models

    runtime, keep = calls.runtime, calls.keep_weights
    _require_layout(calls, Module)
    if calls.calling.keywords or calls.calling.outputs or calls.gives_loss or runtime.settings.autocast:
        raise Unsupported(
            f"{calls.code} returns a Keras model, which Keras calls and trains in its own way: `keywords`, "
            "`outputs`, `loss` and autocast do not apply to it, so leave them out"
        )
    if calls.reset:
        raise Unsupported(f"{calls.code} returns a Keras model, whose state Keras manages; remove `reset`")
    if runtime.settings.compile_options and runtime.settings.mode == "train":
        raise Unsupported("Keras compiles its own steps, and takes no compile_options; leave them out")
    program = keras_models.prepare(runtime, layer, calls.dtypes, keep_weights=keep)
    shapes = [(tuple(weight.shape), weight.trainable) for weight in layer.weights]
    weights = "own" if keep and runtime.settings.mode == "infer" else f"keras {keep} {shapes}"
    runtime.peers = _same_weights(runtime, weights, as_written=keep or not shapes)
    program.settings["layout"], program.model = None, layer
    return calls.guard(program)


class _Native:
    """A framework's own module, or any other callable."""

    def __init__(self, calls: Calls, function: Any, module: Module, reset: Reset | None) -> None:
        self.calls, self.function, self.module = calls, calls.adapted(function), module
        self.training = calls.runtime.settings.mode in ("grad", "train")
        calls.put = module.put
        module.train(False)
        module.build(lambda: self._untimed_call(reset))
        if not calls.keep_weights:
            modules.seed_weights(module)
        self.restore = module.snapshot()
        self.weights = modules.named_weights(module)
        self.trainable = {name: w for name, w in self.weights.items() if module.is_trainable(w)}
        module.train(self.training)
        self.random_state = module.random_state()
        self.programs = Programs(calls, function, self.trainable, module.snapshot)
        self.timed = self.programs.build()
        self._evidence, self._reset = self.timed.evidence, self.timed.reset
        self.restore()

    def _untimed_call(self, reset: Reset | None) -> None:
        if reset:
            reset.state()
        self.function(*self.calls.inputs())

    def program(self) -> Program:
        program = self.timed
        program.evidence, program.reset, program.model = self.evidence, self.reset, self.module.module
        has_images = any(len(tensor.shape) == 4 for tensor in program.args[: len(self.calls.dtypes)])
        program.settings["layout"] = self.module.layout if has_images else None
        if type(self.module) is not Module:
            program.details["parameters"] = sum(math.prod(map(int, w.shape)) for w in self.weights.values())
        elif self.training:
            program.notes.append(
                "the factory returns a plain callable, whose weights mlbench cannot see, so only its "
                "inputs are differentiated; return a module to include the weights"
            )
        return program

    def reset(self) -> None:
        self.restore()
        if self._reset:
            self._reset()

    def evidence(self, result: Any) -> dict[str, np.ndarray]:
        module = self.module
        dropout_off = self.training and module.random_state() != self.random_state
        if dropout_off:
            # No two compilers draw the same masks, so a second program, in eval mode, is checked.
            self.reset()
            module.train(False)
            self.random_state = module.random_state()
            calm = self.programs.build()
            found = calm.evidence(calm.call(*calm.args))
            self.timed.read, self.timed.imports = None, calm.imports
            self.timed.caveats.update(calm.caveats)
        else:
            if self.calls.runtime.settings.mode == "train":
                self.restore()
            found = self._evidence(result)
        self.calls.runtime.peers = RANDOM if self._is_random() else self._peers(dropout_off)
        module.train(self.training)
        return found

    def _peers(self, dropout_off: bool) -> PeerGroup:
        runtime = self.calls.runtime
        if not self.weights and type(self.module) is not Module:
            # A module without weights is as good as a function, and another variant may be one.
            as_function = runtime.settings.variant is not None and not dropout_off
            return PeerGroup() if as_function else _same_weights(runtime, "none", True, dropout_off)
        # Variants that keep their weights claim to compute the same, whatever shapes those have.
        weights = "own" if self.calls.keep_weights else sorted(self.weights)
        trained = sorted(self.trainable) if self.training else ""
        as_written = self.calls.keep_weights or not self.weights
        return _same_weights(runtime, f"{weights} {trained}", as_written, dropout_off)

    def _is_random(self) -> bool:
        if self.calls.reset:
            # Every call must then give the same, or a faulty reset would pass for randomness.
            return False
        if self.random_state is not None and self.module.random_state() == self.random_state:
            return False
        outputs = []
        for _ in range(2):
            self.restore()
            found = self.calls.outputs(self.function(*self.calls.inputs()))
            outputs.append([array.tobytes() for array in found.values()])
        return outputs[0] != outputs[1]
