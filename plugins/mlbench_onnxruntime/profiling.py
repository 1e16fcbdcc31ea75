"""Profiles from ONNX Runtime's enable_profiling."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from typing import Any, ContextManager, Iterator

import onnxruntime as ort

from mlbench.worker import Unsupported
from mlbench.worker.parts.profiling import DEVICE, Event, Profiler, read_trace
from mlbench_onnx.names import origin
from mlbench_onnxruntime.runtime import OrtRuntime

KERNEL = "_kernel_time"
WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"


class OrtProfiler(Profiler):
    # A session records from its creation, and stops for good at a million events.
    warm_up_seconds = 0.03

    def __init__(self, runtime: OrtRuntime, folder: str) -> None:
        if runtime.job.kind == "llm":
            raise Unsupported("onnxruntime-genai gives no access to ONNX Runtime's profiler")
        super().__init__(runtime, folder)
        self._sessions: list[Any] = []
        self._marks: list[Event] = []
        self._models: list[str] = []
        create = ort.InferenceSession.__init__

        # Patch the class, to cover the sessions of both graphs and saved models.
        def profiled(
            session: Any, path_or_bytes: Any, sess_options: Any = None, *args: Any, **named: Any
        ) -> None:
            options = sess_options or ort.SessionOptions()
            options.enable_profiling = True
            options.profile_file_prefix = os.path.join(folder, f"session{len(self._sessions)}")
            if runtime.settings.device == "cpu" and not options.optimized_model_filepath:
                # The profile does not say what was fused. Weights may be large, so they go apart.
                options.optimized_model_filepath = f"{options.profile_file_prefix}.onnx"
                options.add_session_config_entry(WEIGHTS_FILE, f"session{len(self._sessions)}.weights")
                self._models.append(options.optimized_model_filepath)
            create(session, path_or_bytes, options, *args, **named)
            self._sessions.append(session)

        ort.InferenceSession.__init__ = profiled

    def recording(self) -> ContextManager[Any]:
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def mark(self, name: str) -> Iterator[None]:
        """ONNX Runtime has no user marks, but it uses the system clock."""
        start = time.time_ns()
        yield
        end = time.time_ns()
        self._marks.append(Event(name, f"thread {threading.get_native_id()}", start, end))

    def events(self) -> list[Event]:
        found = list(self._marks)
        scopes: dict[str, str | None] = {}
        for session in self._sessions:
            zero = session.get_profiling_start_time_ns()
            for event, category, args in read_trace(session.end_profiling(), zero):
                if category == "Node" and event.name.endswith(KERNEL):
                    event.name, event.operator = event.name[: -len(KERNEL)], args["op_name"]
                    if event.name not in scopes:
                        scopes[event.name] = self._scope(event.name)
                    event.scope = scopes[event.name]
                elif category == "Kernel":
                    event.thread, event.rank, event.operator = "device", DEVICE, event.name
                    event.scope = self._scope(args.get("parent_name", "")[: -len(KERNEL)])
                found.append(event)
        return found

    def fused(self) -> dict[str, list[str]]:
        import onnx

        found: dict[str, set[str]] = {}
        for path in filter(os.path.exists, self._models):
            for node in onnx.load(path, load_external_data=False).graph.node:
                for attribute in node.attribute:
                    if attribute.name == "activation" and attribute.s:
                        found.setdefault(node.op_type, set()).add(attribute.s.decode())
        return {operator: sorted(activations) for operator, activations in found.items()}

    def _scope(self, name: str) -> str | None:
        graph = self.runtime.job.graph
        if graph is None:
            return name or None
        node = origin(graph, name)
        return self.scopes.name(node) if node else None


profiler = OrtProfiler
