"""Preparing the user's function."""

from mlbench.worker import Program, Runtime
from mlbench.worker.user.calls import Calls, CodeSpec
from mlbench.worker.user.programs import Programs
from mlbench.worker.user.resets import Reset


def prepare(runtime: Runtime, spec: CodeSpec) -> Program:
    calls = Calls(runtime, spec)
    program = Programs(calls, calls.code.bound(), {}).build()
    if runtime.settings.layout == "native":
        # The inputs are as they were written, and only their author knows what the axes mean.
        program.settings["layout"] = None
    return Reset(calls).apply(program) if calls.reset else program
