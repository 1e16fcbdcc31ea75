"""Putting the user's state and inputs back before each call.

The user's reset is given no inputs, and runs before they are written. So it cannot do the call's work:
what it computed would be wrong for new values.
"""

from __future__ import annotations

import difflib
import functools
import inspect
from typing import Any, Callable

import numpy as np

from mlbench.worker import Failure, Program
from mlbench.worker.user import leftovers
from mlbench.worker.user.calls import Calls
from mlbench.worker.user.loading import Code


class Reset:
    def __init__(self, calls: Calls, made: Any = None) -> None:
        """`made` is what a factory or a set-up function returned."""
        self.calls, self.runtime = calls, calls.runtime
        self._own = _own(calls, made)
        self._roots = (calls.code.load() if made is None else made, self._own)
        # Where tensors cannot be changed, a reset makes new ones, which may still be under way.
        probe = self.runtime.put(np.zeros(1, np.float32), "float32")
        self._replaces = not self.runtime.overwrite(probe, probe)
        # The inputs that the code gets. The program's arguments keep their values.
        self._working: list[Any] = []

    def state(self) -> None:
        """Run the user's reset, if there is one."""
        if self._own:
            result = self._own()
            self.runtime.wait((result, self._tensors() if self._replaces else ()))

    def _tensors(self) -> dict[str, Any]:
        return leftovers.tensors(self._roots, self.calls.is_tensor)

    def _inputs(self, args: tuple[Any, ...]) -> None:
        runtime, working = self.runtime, self._working
        for index, (source, dtype) in enumerate(zip(args, self.calls.dtypes.values())):
            if working[index].shape != source.shape or not runtime.overwrite(working[index], source):
                working[index] = self.calls.put(np.array(runtime.get(source)), dtype)
        runtime.wait(working)

    def apply(self, program: Program) -> Program:
        call, working, verify = program.call, self._working, program.verify
        if self.calls.dtypes:
            working[:] = self.calls.inputs()
            program.call = lambda *_: call(*working)
            program.spare_bytes = sum(
                self.runtime.job.array(name).size * (2 if dtype == "bfloat16" else np.dtype(dtype).itemsize)
                for name, dtype in self.calls.dtypes.items()
            )
        found = leftovers.Leftovers(self.calls, self._tensors)

        def before_call(*args: Any) -> None:
            self.state()
            found.remember()
            self._inputs(args)

        def results() -> dict[str, np.ndarray]:
            assert program.read is not None
            self._inputs(program.args)
            result = program.call(*program.args)
            self.runtime.wait(result)
            return program.read(result, program.args)

        def verified() -> None:
            assert verify is not None
            verify()
            found.require_unread(self.state, results)

        program.before_call, program.verify = before_call, verified
        # Restoring a module's buffers as well would hide a reset that leaves some out.
        program.reset, program.may_keep_state = None, False
        return program


def _own(calls: Calls, made: Any) -> Callable[[], Any] | None:
    """The user's reset as a function of no arguments."""
    reset = calls.reset
    if isinstance(reset, bool):
        return None
    function = reset.load() if isinstance(reset, Code) else _method(calls, made, reset)
    takes_made = isinstance(reset, Code) and made is not None
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return functools.partial(function, made) if takes_made else function
    for args in [(made,), ()] if takes_made else [()]:
        try:
            signature.bind(*args)
        except TypeError:
            continue
        return functools.partial(function, *args)
    raise Failure(
        f"the reset {reset} takes {signature}, but is called with "
        f"{f'what {calls.code} returned' if takes_made else 'no arguments'}. Change its parameters; it gets "
        "no inputs, since mlbench restores those itself"
    )


def _method(calls: Calls, made: Any, name: str) -> Callable[..., Any]:
    # A bound method, such as `model.decode`, is reset by another of its object's.
    owner = made.__self__ if inspect.ismethod(made) else made
    if callable(method := getattr(owner, name, None)):
        return method
    nearest = difflib.get_close_matches(name, set(dir(owner)) - {name}, n=1)
    hint = f". Did you mean {nearest[0]!r}?" if nearest else ""
    raise Failure(f"`reset` names {name!r}, but what {calls.code} returned has no such method{hint}")
