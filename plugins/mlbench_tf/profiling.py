"""Profiles from tf.profiler, read with the protobuf classes that TensorFlow ships."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Any, ContextManager, Iterator

import tensorflow as tf
from tensorflow.compiler.xla.service import hlo_pb2
from tensorflow.tsl.profiler.protobuf import xplane_pb2

from mlbench.worker.parts.profiling import (
    BACKWARD,
    OPTIMIZER,
    WRAPPER,
    Event,
    Profiler,
    XlaInstruction,
    XlaReader,
)
from mlbench_tf.runtime import TensorFlowRuntime
from mlbench_tf.training import Updates

# A kernel's event is named "node:Type".
KERNEL = re.compile(r"[^\s:]+:(\w+)")
CONTROL_FLOW = re.compile(r"(Stateless|Stateful)?(While|If|Case|PartitionedCall)|_?Xla(Launch|Run)")
# What the executor does between kernels: scheduling them, passing tensors on, and counting loop iterations.
EXECUTOR = "(graph executor)"


class _EveryKernel:
    """The host tracer's level 3. Below it, a graph's quick kernels have no events.

    TensorFlow 2.22 takes a plain int for a bool, and then ignores it.
    """

    def __index__(self) -> int:
        return 3


class TensorFlowProfiler(Profiler):
    mark = staticmethod(tf.profiler.experimental.Trace)

    def __init__(self, runtime: TensorFlowRuntime, folder: str) -> None:
        super().__init__(runtime, folder)
        Updates.apply = self.scoped(Updates.apply, OPTIMIZER)  # type: ignore[method-assign]
        if self.eager:
            # Eagerly, the tape does not keep the scope of most operators.
            tf.GradientTape.gradient = self.scoped(tf.GradientTape.gradient, BACKWARD)

    def recording(self) -> ContextManager[Any]:
        options = None if self.eager else tf.profiler.experimental.ProfilerOptions(_EveryKernel())
        return tf.profiler.experimental.Profile(self.folder, options)

    @contextlib.contextmanager
    def scope(self, tag: str) -> Iterator[None]:
        with tf.name_scope(tag), self.mark(tag):
            yield

    def events(self) -> list[Event]:
        (path,) = Path(self.folder).rglob("*.xplane.pb")
        space = xplane_pb2.XSpace.FromString(path.read_bytes())
        reader = XlaReader(self.scopes)
        for module in _modules(space):
            reader.add_module(module.name, list(_instructions(module)))
        recorded = list(_recorded(space))
        for _, event, stats in recorded:
            _describe(event, stats)
            event.scope = reader.scope(event.name)
        return reader.events(recorded)


def _describe(event: Event, stats: dict[str, Any]) -> None:
    if "eager_op" in stats and not stats.get("is_func"):
        event.operator = stats["eager_op"]
    elif event.name == "ExecutorState::Process":
        event.operator, event.rank = EXECUTOR, WRAPPER
    elif (kernel := KERNEL.fullmatch(event.name)) and not kernel[1].startswith("__"):
        # What starts with two underscores is a whole function.
        event.operator = kernel[1]
        if CONTROL_FLOW.fullmatch(kernel[1]):
            event.rank = WRAPPER


def _stats(plane: Any, holder: Any) -> dict[str, Any]:
    found = {}
    for stat in holder.stats:
        if kind := stat.WhichOneof("value"):
            value = plane.stat_metadata[stat.ref_value].name if kind == "ref_value" else getattr(stat, kind)
            found[plane.stat_metadata[stat.metadata_id].name] = value
    return found


def _recorded(space: Any) -> Iterator[tuple[str, Event, dict[str, Any]]]:
    for plane in space.planes:
        for number, line in enumerate(plane.lines):
            thread = f"{plane.name} {number} {line.name}"
            for each in line.events:
                start = line.timestamp_ns + each.offset_ps // 1000
                name = plane.event_metadata[each.metadata_id].name
                event = Event(name, thread, start, start + each.duration_ps // 1000)
                yield plane.name, event, _stats(plane, each)


def _modules(space: Any) -> Iterator[Any]:
    for plane in space.planes:
        for metadata in plane.event_metadata.values():
            if serialised := _stats(plane, metadata).get("Hlo Proto"):
                yield hlo_pb2.HloProto.FromString(serialised).hlo_module


def _instructions(module: Any) -> Iterator[XlaInstruction]:
    for computation in module.computations:
        for each in computation.instructions:
            calls = [str(called) for called in each.called_computation_ids]
            yield XlaInstruction(each.name, each.opcode, each.metadata.op_name, str(computation.id), calls)


profiler = TensorFlowProfiler
