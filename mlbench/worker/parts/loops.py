"""The part `loops`: running `batches_per_step` batches in a loop on the device, and not on the host."""

from __future__ import annotations

from typing import Any, Protocol, Sequence

from mlbench.worker import parts
from mlbench.worker.emit import define
from mlbench.worker.parts.training import Trainer
from mlbench.worker.program import Program
from mlbench.worker.runtime import Function, Runtime

__all__ = ["LoopsPart"]


class LoopsPart(Protocol):
    # For the record, such as "lax.scan".
    DESCRIPTION: str

    def repeated(self, runtime: Any, call: Function, args: Sequence[Any], count: int) -> Function:
        """A function of `args` that makes the call `count` times, and returns the last result."""

    def training(self, runtime: Any, trainer: Any, count: int) -> Function:
        """A function of `trainer.args` that takes `count` steps. Its result starts with the loss of each."""


def repeat(runtime: Runtime, program: Program, trainer: Trainer | None = None) -> None:
    """Make the program's call run all the batches of a step."""
    count = program.batches_per_call = runtime.settings.batches_per_step
    if count == 1:
        return
    if obstacle := device_loop_obstacle(runtime):
        program.call = _on_host(program.call, len(program.args), count)
        program.details["loop"] = f"on the host, since {obstacle}"
        return
    part = parts.load(runtime.backend, LoopsPart)
    if trainer is None:
        program.call = part.repeated(runtime, program.call, program.args, count)
    else:
        program.call = part.training(runtime, trainer, count)
    program.details["loop"] = f"on the device, in {part.DESCRIPTION}"


def device_loop_obstacle(runtime: Runtime) -> str | None:
    if not parts.has(runtime.backend, LoopsPart):
        return f"the {runtime.backend.name} backend has no device loop"
    if runtime.settings.compile == "eager":
        return "compile=eager cannot compile a loop"
    return "the shards are on several devices" if runtime.settings.shards > 1 else None


def _on_host(call: Function, arguments: int, count: int) -> Any:
    names = ", ".join(f"a{index}" for index in range(arguments))
    lines = [
        f"def batches({names}):",
        f"    for _ in range({count - 1}):",
        f"        call({names})",
        f"    return call({names})",
    ]
    return define("batches", lines, {"call": call})
