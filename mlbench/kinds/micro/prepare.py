"""Preparing the callable that a set-up function returns. It is timed as it is."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

from mlbench.kinds.micro import SETTINGS
from mlbench.worker import Failure, Program, Runtime, Settings, Unsupported, leaves
from mlbench.worker.messages import PeerGroup
from mlbench.worker.user.calls import Calls, CodeSpec
from mlbench.worker.user.resets import Reset


def prepare(runtime: Runtime, spec: CodeSpec) -> Program:
    calls = Calls(runtime, spec)
    calls.seed()
    setup = calls.code.bound()
    parameters = inspect.signature(setup).parameters
    given = {key: getattr(runtime.settings, key) for key in SETTINGS if key in parameters}
    # A shipped set-up function says how its callable is compiled: see `mlbench.worker.micro.runs`.
    function = calls.code.load()
    unmarked = getattr(inspect.getmodule(function), "UNMARKED_RUNS", None)
    applied = {"compile": getattr(function, "runs", unmarked), **given}
    _require_applied(calls, applied)
    call = setup(**given)
    if not callable(call):
        raise Failure(
            f"{calls.code} returned {type(call).__name__}; it must return a callable of no arguments"
        )

    def evidence(result: Any) -> dict[str, np.ndarray]:
        numbers = _numbers(result)
        dtypes = {runtime.dtype(leaf) for leaf in numbers if hasattr(leaf, "dtype")}
        for dtype in dtypes:
            if "dtype" in given:
                calls.require_dtype(dtype)
            elif "float" in dtype and runtime.settings.dtype not in dtypes:
                program.settings["dtype"] = dtype
        runtime.peers = (
            PeerGroup()
            if numbers
            else PeerGroup(None, unchecked="not checked: it returns no values to compare")
        )
        if not numbers and calls.reset:
            raise Unsupported(
                f"the callable from {calls.code} returns no values, so mlbench cannot check that its "
                "`reset` works; make it return what it changes"
            )
        if not numbers:
            program.read = None
        return read(result, ())

    def read(result: Any, _: Any) -> dict[str, np.ndarray]:
        return {f"out.{index}": calls.host(leaf) for index, leaf in enumerate(_numbers(result))}

    # mlbench compiles nothing here, so `compile` is known only if the set-up function takes or declares it.
    program = Program(
        call, (), evidence, settings={"compile": applied["compile"]}, read=read, may_keep_state=True
    )
    if type(call) is functools.partial and not call.keywords:
        # The timing loop passes the arguments itself, as a loop written by hand does.
        program.call, program.args = call.func, call.args
    calls.guard(program)
    return Reset(calls, call).apply(program) if calls.reset else program


def _require_applied(calls: Calls, applied: dict[str, Any]) -> None:
    runtime = calls.runtime
    # The default of `compile` stands for "auto", which leaves the choice to the code.
    plain = Settings(runtime.backend.name, compile=runtime.backend.compile[0])  # type: ignore[arg-type]
    for key in SETTINGS:
        asked = getattr(runtime.settings, key)
        if asked not in (getattr(plain, key), applied.get(key)):
            raise Unsupported(
                f"mlbench cannot apply {key}={asked} to the micro benchmark {calls.code}; give it a "
                f"parameter `{key}` and apply the value there, or leave {key} at its default"
            )


def _numbers(result: Any) -> list[Any]:
    return [leaf for leaf in leaves(result) if _is_numeric(leaf)]


def _is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, (np.ndarray, np.generic)):
        return leaf.dtype.kind in "fciub"
    return isinstance(leaf, (int, float)) or (hasattr(leaf, "dtype") and hasattr(leaf, "shape"))
