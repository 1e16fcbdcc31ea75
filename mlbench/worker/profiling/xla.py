"""Reading the XSpace profiles of TensorFlow and JAX, and their XLA instructions."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any, Hashable, Iterable, Iterator, Mapping, Sequence

from mlbench.worker.profiling.events import DEVICE, WRAPPER, Event, in_order
from mlbench.worker.profiling.scopes import TAG, Scopes

# How JAX, and then TensorFlow, name what belongs to a gradient.
XLA_GRADIENT = re.compile(r"\btranspose\(|\bgradient_tape/|\bgradients(_\d+)?/")
CONTROL_FLOW = ("while", "call", "conditional")
# These names do not say what is computed, so the framework's name for it is added.
OPAQUE = re.compile(r"((ynn|xnn)_)?fusion|custom-call|call")
SERIAL = re.compile(r"(\.\d+|\.clone)+$")


@dataclass(frozen=True)
class XlaInstruction:
    name: str
    opcode: str
    # The framework's name for it, scopes included.
    source: str
    computation: str
    calls: Sequence[str] = ()


class XlaReader:
    """Turns the events of an XSpace into ours."""

    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._modules: dict[str, list[dict[str, XlaInstruction]]] = {}

    def add_module(self, module: str, instructions: Sequence[XlaInstruction]) -> None:
        """Instructions that XLA added, such as a loop's copies, take the source of a callee or caller."""
        callers = {name: each for each in instructions for name in each.calls}
        held = {each.computation: each.source for each in instructions if TAG.search(each.source)}
        found = {}
        for each in instructions:
            sources = [each.source, *(held.get(name, "") for name in each.calls)]
            outer = each
            while outer.computation in callers:
                outer = callers[outer.computation]
                sources.append(outer.source)
            found[each.name] = replace(each, source=next(filter(TAG.search, sources), each.source))
        self._modules.setdefault(module, []).append(found)

    def scope(self, source: str) -> str | None:
        return self._scopes.find(source, backward=bool(XLA_GRADIENT.search(source)))

    def events(self, recorded: Iterable[tuple[str, Event, Mapping[str, Any]]]) -> list[Event]:
        """`recorded` holds (plane name, event, statistics) triples."""
        found, pool = [], _Pool()
        programs: dict[tuple[str, Any], list[tuple[str, Event]]] = {}
        for plane, event, stats in sorted(recorded, key=lambda entry: in_order(entry[1])):
            if event.name.startswith(("end: ", "ThreadpoolListener::")):
                pool.note(event, stats)
                continue
            found.append(event)
            if "hlo_op" in stats:
                program = stats["hlo_module"], stats.get("program_id")
                programs.setdefault(program, []).append((stats["hlo_op"], event))
                pool.start(event, stats)
            if plane.startswith("/device:"):
                event.rank, event.operator = DEVICE, event.operator or event.name
                event.scope = event.scope or self.scope(str(stats.get("tf_op", "")))
        for (module, _), ran in programs.items():
            # Several modules may have this name. Those that could have run must agree on an instruction.
            names = {name for name, _ in ran}
            fitting = [each for each in self._modules.get(module, ()) if names <= each.keys()]
            for name, event in ran:
                agreed = len({each[name].source for each in fitting}) == 1
                self._describe(event, name, fitting[0][name] if agreed else None)
        return [*found, *pool.events()]

    def _describe(self, event: Event, name: str, instruction: XlaInstruction | None) -> None:
        # A fusion's name lists what it fuses. Any other instruction's may be anything.
        opcode = instruction.opcode if instruction else "fusion"
        event.operator = SERIAL.sub("", name) if opcode == "fusion" else opcode
        if event.operator in CONTROL_FLOW and event.rank != DEVICE:
            event.rank = WRAPPER
        if instruction and instruction.source:
            event.scope = self.scope(instruction.source)
            if OPAQUE.fullmatch(event.operator):
                computed = re.sub(r"_\d+$", "", instruction.source.rpartition("/")[2])
                event.operator += f" ({self._scopes.readable(computed)})"


class _Pool:
    """On the CPU a large instruction hands its work to the thread pool, and its own event ends at once.

    Instant events say when a task was queued, started and stopped, and when the instruction was really done.
    """

    def __init__(self) -> None:
        # Keyed by the ids that link instant events to their causes.
        self._instructions: dict[Any, Event] = {}
        self._queued: dict[Any, Event] = {}
        # By thread: its latest instruction, and the task that it is running for some instruction.
        self._latest: dict[Hashable, Event] = {}
        self._running: dict[Hashable, tuple[Event, int]] = {}
        self._tasks: list[tuple[Event, Hashable, int, int]] = []
        self._done: dict[Event, int] = {}

    def start(self, instruction: Event, stats: Mapping[str, Any]) -> None:
        self._latest[instruction.thread] = instruction
        if "_p" in stats:
            self._instructions[stats["_p"]] = instruction

    def note(self, instant: Event, stats: Mapping[str, Any]) -> None:
        thread, now, cause = instant.thread, instant.start, stats.get("_c")
        if instant.name.endswith("::Record"):
            latest = self._latest.get(thread)
            if latest and now <= latest.end:
                self._queued[stats.get("_p")] = latest
            elif thread in self._running:
                self._queued[stats.get("_p")] = self._running[thread][0]
        elif instant.name.endswith("::StartRegion") and cause in self._queued:
            self._running[thread] = self._queued[cause], now
        elif instant.name.endswith("::StopRegion") and thread in self._running:
            owner, start = self._running.pop(thread)
            self._tasks.append((owner, thread, start, now))
        elif instant.name.startswith("end: ") and cause in self._instructions:
            self._done[self._instructions[cause]] = now

    def events(self) -> Iterator[Event]:
        for owner, thread, start, stop in self._tasks:
            # The task that finishes an instruction goes on to run those that waited for it.
            end = min(stop, max(owner.end, self._done.get(owner, 0)))
            if end > start:
                yield replace(owner, thread=thread, start=start, end=end)
        for owner, done in self._done.items():
            if done > owner.end:
                yield replace(owner, thread="waiting for the pool", start=owner.end, end=done, rank=WRAPPER)
