"""Profiles from OpenVINO's performance counters.

A counter holds its node's mean time over all calls, and no clock readings. So each step shows those means
end to end, in the order in which the nodes run.
"""

from __future__ import annotations

import contextlib
import time
from typing import Any, ContextManager, Iterator

from mlbench.worker import Unsupported
from mlbench.worker.parts.profiling import Event, Profiler
from mlbench_onnx.names import origin
from mlbench_openvino import graphs
from mlbench_openvino.runtime import OpenVinoRuntime

THREAD = "infer request (mean times)"


class OpenVinoProfiler(Profiler):
    runtime: OpenVinoRuntime

    def __init__(self, runtime: OpenVinoRuntime, folder: str) -> None:
        if runtime.settings.phase == "decode":
            raise Unsupported(
                "OpenVINO's profiler cannot tell the decoding steps from the prefill before them; "
                "profile phase=prefill instead"
            )
        super().__init__(runtime, folder)
        runtime.properties["PERF_COUNT"] = True
        self._marks: list[Event] = []

    def recording(self) -> ContextManager[Any]:
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def mark(self, name: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self._marks.append(Event(name, THREAD, start, time.perf_counter_ns()))

    def events(self) -> list[Event]:
        # Times are in whole microseconds. A node that took less, or did not run, has a word instead.
        ran = [kernel for kernel in graphs.kernels(self.runtime.compiled) if kernel["execTimeMcs"].isdigit()]
        ran.sort(key=lambda kernel: int(kernel["execOrder"]))
        scopes = [self._scope(kernel) for kernel in ran]
        lengths = [int(kernel["execTimeMcs"]) * 1000 for kernel in ran]
        found = list(self._marks)
        for mark in self._marks:
            # A step that was faster than the mean would otherwise lose its last nodes.
            scale, start = min(1, (mark.end - mark.start) / max(sum(lengths), 1)), mark.start
            for kernel, scope, length in zip(ran, scopes, lengths):
                end = start + int(length * scale)
                found.append(Event(kernel["name"], THREAD, start, end, kernel["layerType"], scope))
                start = end
        return found

    def _scope(self, kernel: dict[str, str]) -> str | None:
        """That of the first node which was fused into it. One that OpenVINO added has only its own name."""
        graph = self.runtime.job.graph
        if graph is None:
            return kernel["name"]
        names = (*kernel["originalLayersNames"].split(","), kernel["name"])
        node = next(filter(None, (origin(graph, name) for name in names)), None)
        return self.scopes.name(node) if node else None


profiler = OpenVinoProfiler
