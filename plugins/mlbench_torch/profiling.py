"""Profiles from torch.profiler."""

from __future__ import annotations

import os
import re
from typing import Any, ContextManager

import torch
import torch.fx.traceback
from torch._C._profiler import _RecordFunctionFast
from torch.profiler import ProfilerActivity

from mlbench.worker import Function, Unsupported
from mlbench.worker.parts.profiling import DEVICE, OPTIMIZER, STEP, WRAPPER, Event, Profiler, read_trace
from mlbench_torch.runtime import TorchRuntime

AUTOGRAD = "autograd::engine::evaluate_function: "
ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
# The dispatcher's operators, and Inductor's kernels without their serial numbers.
OPERATOR = re.compile(r"\w+::\w+$|(cpp|triton)_\w+?(?=(_\d+)?( |$))|while_loop")
# The profiler's own span, and its copies of our marks on the device's tracks.
LEFT_OUT = ("Trace", "gpu_user_annotation")


class TorchProfiler(Profiler):
    # record_function costs more than a small operator does.
    mark = staticmethod(_RecordFunctionFast)

    def __init__(self, runtime: TorchRuntime, folder: str) -> None:
        super().__init__(runtime, folder)
        activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if runtime.cuda else [])]
        self._profile = torch.profiler.profile(activities=activities)
        if not self.eager:
            if not hasattr(torch.fx.traceback, "annotate"):
                raise Unsupported(
                    f"torch {torch.__version__} cannot label compiled kernels for the profiler; upgrade "
                    "it or use compile=eager"
                )
            from mlbench_torch import kernel_marks

            kernel_marks.install()

    def recording(self) -> ContextManager[Any]:
        return self._profile

    def scoped(self, call: Function, name: str) -> Function:
        if self.eager:
            return super().scoped(call, name)
        tag = self.scopes.tag(name)

        def annotated(*inputs: Any) -> Any:
            with torch.fx.traceback.annotate({"mlbench": tag}):
                return call(*inputs)

        return annotated

    def events(self) -> list[Event]:
        path = os.path.join(self.folder, "trace.json")
        self._profile.export_chrome_trace(path)
        recorded = [entry for entry in read_trace(path) if entry[1] not in LEFT_OUT]
        # Operators by sequence number (for their gradients) and by external id (for their kernels).
        forward: dict[int, Event] = {}
        launches: dict[int, Event] = {}
        backward_until = 0
        for event, category, args in recorded:
            if category in ON_DEVICE:
                event.operator, event.rank = event.name, DEVICE
                event.origin = launches.get(args.get("External id", -1))
            elif event.name.startswith(AUTOGRAD):
                event.origin, event.backward = forward.get(args.get("Sequence number", -1)), True
                backward_until = max(backward_until, event.end)
            elif event.name.startswith("Optimizer."):
                event.scope = OPTIMIZER
            elif category == "cpu_op" and event.name != STEP:
                self._describe(event)
                event.backward = event.start < backward_until
                if event.operator and "External id" in args:
                    launches[args["External id"]] = event
                # The sequence number advances only when an operator adds a backward node.
                if "Sequence number" in args and not args.get("Fwd thread id"):
                    forward[args["Sequence number"]] = event
        return [event for event, _, _ in recorded]

    def _describe(self, event: Event) -> None:
        event.scope = self.scopes.find(event.name)
        if operator := OPERATOR.match(event.name):
            event.operator = operator[0]
            if event.operator == "while_loop":
                event.rank = WRAPPER


profiler = TorchProfiler
