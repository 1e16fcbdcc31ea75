"""A framework that has been started in a worker: transfer, operators, compile, gradient, synchronise."""

from __future__ import annotations

import ctypes
import os
from dataclasses import replace
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from mlbench.worker import layout
from mlbench.worker.backend import Backend
from mlbench.worker.emit import emit
from mlbench.worker.graph import Graph, Node, Tensor
from mlbench.worker.job import Job
from mlbench.worker.messages import PeerGroup
from mlbench.worker.outcomes import Failure, Unavailable, Unsupported
from mlbench.worker.program import Program, leaves

Function = Callable[..., Any]

# The first CUDA compute capability with TF32.
AMPERE = 8


class Runtime:
    """A subclass applies the job's settings in `__init__`, or raises Unsupported or Unavailable.

    CPU affinity is already set by then.
    """

    # For each operator, a function that takes the node and returns the native callable. That callable
    # takes the node's input tensors and returns its output, or a sequence where the node has several.
    operators: Mapping[str, Callable[[Node], Function]] = {}
    # The layout that `arrange` gave the graph's images, for the record. None without images.
    layout: str | None = None
    # A kind's `prepare` sets this if only some of the workload's contenders must agree.
    peers = PeerGroup()
    # Whether it holds a shipped model's weights as constants in `infer` and `eval`, whatever `weights` is.
    holds_weights = False
    # For the record, beside `Program.notes`: what it learns where it has no program at hand.
    notes: Sequence[str] = ()

    def __init__(self, backend: Backend, job: Job) -> None:
        self.backend = backend
        self.job = job
        self.settings = job.settings
        _require_preloaded(self.settings.variables.get("LD_PRELOAD", ""))

    def cuda_index(self, found: int, needed: int = 1) -> int:
        """The index in `settings.device`, if `needed` GPUs from there on are among the `found`."""
        name, device = self.backend.name, self.settings.device
        index = int(device.partition(":")[2] or 0)
        if index >= found:
            raise Unavailable(f"there is no {device}: {name} finds {found} CUDA device(s), numbered from 0")
        if index + needed > found:
            raise Unavailable(
                f"shards={needed} needs as many GPUs, but {name} finds {found - index} GPU(s) from {device} "
                "on; lower `shards`"
            )
        return index

    def check_tf32(self, capability: float) -> bool:
        """Whether a device of this compute capability (0 for a CPU) has TF32. If not, refuse `tf32=true`."""
        if self.settings.tf32 and capability < AMPERE:
            raise Unsupported("TF32 needs a CUDA GPU of compute capability 8 or more; use tf32=false")
        return capability >= AMPERE

    def choose_layout(self, graph: Graph, native: str) -> bool:
        """Set `layout`, given the one that `layout=native` means. Returns whether it is NHWC."""
        chosen = native if self.settings.layout == "native" else self.settings.layout
        if layout.images(graph):
            self.layout = chosen
        return chosen == "nhwc"

    def read_back(self) -> dict[str, Any]:
        """Settings as the framework now reports them: threads, device, tf32 and any of its own."""
        raise NotImplementedError

    def put(self, array: np.ndarray, dtype: str) -> Any:
        """A native tensor of `dtype` on the device, in memory that the framework allocated."""
        raise NotImplementedError

    def overwrite(self, tensor: Any, source: Any) -> bool:
        """Copy one tensor's values into another's memory. False where tensors cannot be changed."""
        if writable := isinstance(tensor, np.ndarray) and tensor.flags.writeable:
            tensor[...] = source
        return writable

    def get(self, tensor: Any) -> np.ndarray:
        """The tensor's values on the host; bfloat16 as float32."""
        return np.asarray(tensor)

    def dtype(self, tensor: Any) -> str:
        """The tensor's real dtype, under NumPy's name."""
        return str(tensor.dtype).rpartition(".")[2]

    def wait(self, result: Any) -> None:
        """Return when every call so far has finished; `result` is the last one's. Copy nothing."""

    def record_gradients(self, record: bool) -> None:
        """Turn autograd on or off for the process, in a framework that records by default."""

    def autocast(self, function: Function) -> Function:
        """The user's `function` in the mixed precision of `settings.autocast`, which is set."""
        raise Unsupported(
            f"{self.backend.name} has no autocast for your code; leave `autocast` at its default"
        )

    def forward(self, function: Function) -> Function:
        """`function` compiled as `settings.compile` says, to be called with no gradient recorded."""
        return function

    def backward(
        self, function: Function, args: Sequence[Any], wrt: Sequence[int], floats: Sequence[int]
    ) -> Function:
        """A compiled function of `(*args, *cotangents)` that returns `(outputs, gradients)`.

        The gradients are those of the arguments at the positions `wrt`, which may be marked in place.
        There is one cotangent for each position in `floats` of `leaves(function(*args))`.
        """
        raise Unsupported(f"{self.backend.name} has no gradients; use mode=infer")

    def arrange(self, graph: Graph) -> Graph:
        """The graph in the layout that `settings.layout` asks for. By default there is only NCHW."""
        if self.choose_layout(graph, "nchw") and layout.images(graph):
            raise Unsupported(f"{self.backend.name} takes images as NCHW only; use layout=nchw")
        return graph

    def place(self, array: np.ndarray, tensor: Tensor) -> Any:
        """`put` for a tensor of an arranged graph, given its values in the written layout."""
        return self.put(layout.stored(array, tensor), tensor.dtype)

    def native(self, node: Node) -> Function:
        """The framework's callable for one node."""
        if node.op not in self.operators:
            raise Unsupported(f"the {self.backend.name} backend has no operator {node.op}")
        return self.operators[node.op](node)

    def function(self, graph: Graph) -> Function:
        """An arranged graph as straight-line native calls.

        It takes the graph's inputs in order, but for `graph.constants`, which it gets from `constant`.
        """
        held = [tensor for tensor in graph.inputs if tensor.name in graph.constants]
        if not held:
            return emit(graph, self.native)
        sources = {tensor.name: self.constant(self.job.array(tensor.name), tensor) for tensor in held}
        fed = replace(
            graph,
            inputs=tuple(tensor for tensor in graph.inputs if tensor not in held),
            nodes=(*(Node("constant", (), (tensor,)) for tensor in held), *graph.nodes),
        )
        return emit(fed, lambda node: self.native(node) if node.inputs else sources[node.outputs[0].name])

    def constant(self, array: np.ndarray, tensor: Tensor) -> Callable[[], Any]:
        """A function that gives one of `graph.constants` to the compiler as it traces `function`."""
        placed = self.place(array, tensor)
        return lambda: placed

    def session(self, graph: Graph) -> Program | None:
        """A framework that runs whole graphs, not single operators, builds its program here."""
        return None

    def explain(self, error: Exception) -> Failure | None:
        """Recognise a framework's error that means Unsupported or OutOfMemory, and only those."""
        return None

    def device_peak(self) -> int | None:
        """The most bytes held on the accelerator since `reset_device_peak`, or else since the start."""
        return None

    def reset_device_peak(self) -> None:
        """Reset `device_peak`, where the framework can."""

    def device_seconds(self, work: Callable[[], Any]) -> float | None:
        """The time between two device events around `work`, which is queued while the device is kept busy.

        None where there are no events, or if the device started before `work` was queued and may have idled.
        """
        return None


def _require_preloaded(libraries: str) -> None:
    """The loader only warns of a library that it cannot preload, and the case would be timed without it."""
    for library in libraries.replace(":", " ").split():
        try:
            ctypes.CDLL(library, os.RTLD_NOLOAD)
        except OSError as error:
            raise Unavailable(
                f"LD_PRELOAD names {library}, which could not be loaded; check its path"
            ) from error


def fetch_outputs(runtime: Runtime, graph: Graph, result: Any) -> dict[str, np.ndarray]:
    """An arranged graph's outputs as host arrays, for checking."""
    pairs = enumerate(zip(leaves(result), graph.outputs))
    return {f"out.{index}": fetch(runtime, native, tensor) for index, (native, tensor) in pairs}


def fetch(runtime: Runtime, native: Any, tensor: Tensor) -> np.ndarray:
    """A result's values in the written layout, if it was computed in the dtype that was asked for."""
    if tensor.is_float and runtime.dtype(native) != tensor.dtype:
        raise Unsupported(
            f"{runtime.backend.name} returned {runtime.dtype(native)} where {tensor.dtype} was asked for; "
            "use another dtype or backend"
        )
    return layout.written(runtime.get(native), tensor)
