"""Paddle, started with one case's settings."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import re
import time
from typing import Any, Callable, Sequence

import numpy as np
import paddle
from paddle.base import core, libpaddle

from mlbench.worker import (
    HALVES,
    Backend,
    Failure,
    Function,
    Graph,
    Job,
    OutOfMemory,
    Program,
    Runtime,
    Tensor,
    Unavailable,
    Unsupported,
    fetch_outputs,
    layout,
    viewing,
)
from mlbench_paddle import compiler, inference
from mlbench_paddle.gradients import with_gradients
from mlbench_paddle.operators import OPERATORS, STRIDES, padded_pool2d

MISSING_KERNELS = (
    re.compile(
        r"The kernel with key \([^\n]*, (?P<dtype>b?float\d+)\) of kernel `(?P<op>\w+)` is not registered"
    ),
    re.compile(r"Check data type error for op: (?P<op>\w+), input: \w+, \w+\.dtype: (?P<dtype>b?float16),"),
)
NO_MEMORY = re.compile(r"Fail to alloc memory of \d+ size|Out of memory error on GPU \d+")
# Paddle has a setter for its threads but no getter, so the threading library is queried.
THREAD_GETTERS = ("omp_get_max_threads", "openblas_get_num_threads")
# Older releases have them only in CUDA builds.
HAS_TF32_SWITCHES = hasattr(core, "set_cublas_switch")
HEAD_START_MICROSECONDS = 50_000
WITHOUT_ONEDNN = (
    "paddle's convolutions are often several times faster with compile=jit. Only that setting runs its "
    "inference engine, which uses the oneDNN kernels"
)


class PaddleRuntime(Runtime):
    operators = OPERATORS

    def __init__(self, backend: Backend, job: Job) -> None:
        super().__init__(backend, job)
        self.cuda = self.settings.device != "cpu"
        if self.cuda and not paddle.is_compiled_with_cuda():
            raise Unavailable(f"paddle {paddle.__version__} was built without CUDA; install paddlepaddle-gpu")
        paddle.set_device(f"gpu:{self.cuda_index(paddle.device.cuda.device_count())}" if self.cuda else "cpu")
        core.set_num_threads(self.settings.threads)
        paddle.seed(self.settings.seed)
        paddle.set_flags({STRIDES: True})
        self.record_gradients(True)
        self._apply_tf32()
        if self.cuda:
            paddle.set_flags({"FLAGS_cudnn_exhaustive_search": True})
        self._may_use_engine = not self.cuda and self.settings.mode in ("infer", "eval")
        self._uses_engine = self._may_use_engine and self.settings.compile == "jit"
        if self._uses_engine:
            # Its oneDNN kernel fails on some shapes with `ceil_mode`, and takes the same windows as padding.
            self.operators = {**OPERATORS, "pool2d": padded_pool2d}
        # The engine runs saved models. Weights that it holds cannot be rotated or sharded.
        self.holds_weights = self._uses_engine and (self.settings.cache, self.settings.shards) == ("warm", 1)
        # The engine sets its own threads for each call, and leaves the process with one.
        self._engine_threads: int | None = None
        if self.settings.compile == "jit" and not self._uses_engine:
            compiler.require_cinn()
        if self._uses_engine and self.settings.dtype == "bfloat16":
            raise Unsupported("paddle.inference takes bfloat16 only as mixed precision; use another dtype")
        # A static graph sends bfloat16 to oneDNN, which aborts the process on a CPU that lacks it.
        static_on_cpu = self.settings.compile != "eager" and not self.cuda
        if static_on_cpu and self.settings.dtype == "bfloat16" and not core.supports_bfloat16():
            raise Unsupported(
                "paddle's static graphs need a CPU with AVX-512 for bfloat16; use another dtype"
            )

    def _apply_tf32(self) -> None:
        tf32 = self.settings.tf32
        self.check_tf32(paddle.device.cuda.get_device_capability()[0] if self.cuda else 0)
        if HAS_TF32_SWITCHES:
            core.set_cublas_switch(tf32)
            core.set_cudnn_switch(tf32)
        # Newer CUDA builds use these flags, and other builds reject them.
        for flag in ("FLAGS_cublas_allow_tf32", "FLAGS_cudnn_allow_tf32"):
            with contextlib.suppress(ValueError):
                paddle.set_flags({flag: tf32})

    def read_back(self) -> dict[str, Any]:
        return {
            "threads": self._engine_threads or _threads(),
            "device": paddle.get_device().replace("gpu", "cuda"),
            "tf32": HAS_TF32_SWITCHES and (core.get_cublas_switch() or core.get_cudnn_switch()),
            # With full_graph, to_static raises rather than stay eager.
            "compile": self.settings.compile,
        }

    def put(self, array: np.ndarray, dtype: str) -> paddle.Tensor:
        tensor = paddle.to_tensor(array)
        return tensor if self.dtype(tensor) == dtype else tensor.astype(dtype)

    def overwrite(self, tensor: Any, source: Any) -> bool:
        with paddle.no_grad():
            paddle.assign(source, tensor.detach())
        return True

    def get(self, tensor: Any) -> np.ndarray:
        if not isinstance(tensor, paddle.Tensor):
            return np.asarray(tensor)
        # Paddle converts bfloat16 to NumPy as raw bits.
        return (tensor.astype("float32") if tensor.dtype == paddle.bfloat16 else tensor).numpy()

    def wait(self, result: Any) -> None:
        if self.cuda:
            paddle.device.synchronize()

    def record_gradients(self, record: bool) -> None:
        """Autograd is on until `forward` is called."""
        paddle.set_grad_enabled(record)

    def compiled(self, function: Function) -> Function:
        """`function` as `settings.compile` says."""
        if self.settings.compile == "eager":
            return function
        if self.settings.compile == "jit":
            compiler.require_cinn()
        return compiler.static(function, cinn=self.settings.compile == "jit")

    def forward(self, function: Function) -> Function:
        self.record_gradients(False)
        if not self._uses_engine:
            return self.compiled(function)
        run = None

        def call(*args: Any) -> Any:
            nonlocal run
            # Only the first call tells the shapes.
            run = run or self._engine(function, args).run
            return run(args)

        return call

    def _engine(self, function: Function, args: Sequence[Any]) -> inference.Engine:
        engine = inference.compiled(function, args, self.settings.threads or 1, self.job.folder)
        self._engine_threads, self.notes = engine.threads, engine.notes
        return engine

    def note_convolutions(self) -> None:
        # oneDNN has no float64.
        if self._may_use_engine and not self._uses_engine and self.settings.dtype == "float32":
            self.notes = [WITHOUT_ONEDNN]

    def session(self, graph: Graph) -> Program | None:
        """The engine's own call. Any other case takes the usual way."""
        if any(node.op == "conv2d" for node in graph.nodes):
            self.note_convolutions()
        if not self._uses_engine or self.settings.batches_per_step > 1 or self.settings.shards > 1:
            return None

        def inputs() -> tuple[list[Any]]:
            fed = (tensor for tensor in graph.inputs if tensor.name not in graph.constants)
            return ([self.place(self.job.array(tensor.name), tensor) for tensor in fed],)

        def read(result: Any, *_: Any) -> dict[str, np.ndarray]:
            return fetch_outputs(self, graph, result)

        self.record_gradients(False)
        function, args = self.function(graph), inputs()
        start = time.perf_counter()
        engine = self._engine(function, *args)
        seconds = time.perf_counter() - start
        return Program(engine.run, args, read, compile_seconds=seconds, read=read, fresh_args=inputs)

    def backward(
        self, function: Function, args: Sequence[Any], wrt: Sequence[int], floats: Sequence[int]
    ) -> Function:
        self.record_gradients(True)
        for index in wrt:
            args[index].stop_gradient = False
        return with_gradients(self.compiled(function), len(args), wrt, floats)

    def arrange(self, graph: Graph) -> Graph:
        # Paddle recommends NHWC where Tensor Cores work in half precision, and is NCHW otherwise.
        nhwc = self.choose_layout(graph, "nhwc" if self.cuda and self.settings.dtype in HALVES else "nchw")
        return layout.arrange(graph, nhwc, heads=layout.BTHD)

    def function(self, graph: Graph) -> Function:
        eager = self.settings.compile == "eager"
        if self.settings.view and not eager and (nodes := viewing(graph)):
            raise Unsupported(f"a static graph's {nodes[0].op} always copies in paddle; use view=false")
        # Making a strided view dense is many times slower than the slice and transpose kernels that copy.
        paddle.set_flags({STRIDES: self.settings.view})
        function = super().function(graph)
        return function if eager else compiler.traced(function, len(graph.inputs) - len(graph.constants))

    def constant(self, array: np.ndarray, tensor: Tensor) -> Callable[[], Any]:
        # Paddle's Python functions refuse a tensor from outside the trace, unless it is made a parameter.
        return functools.partial(paddle.pir.core._convert_into_value, self.place(array, tensor))

    def explain(self, error: Exception) -> Failure | None:
        text = str(error)
        if found := NO_MEMORY.search(text):
            return OutOfMemory(f"{found.group()}; use smaller shapes")
        for pattern in MISSING_KERNELS:
            if found := pattern.search(text):
                kernel = f"{found['dtype']} kernel for {found['op']}"
                return Unsupported(f"paddle has no {kernel} on {self.settings.device}; use another dtype")
        return None

    def device_peak(self) -> int | None:
        return paddle.device.cuda.max_memory_allocated() if self.cuda else None

    def reset_device_peak(self) -> None:
        if self.cuda:
            paddle.device.cuda.reset_max_memory_allocated()

    def device_seconds(self, work: Callable[[], Any]) -> float | None:
        if not self.cuda:
            return None
        start, end = paddle.device.Event(enable_timing=True), paddle.device.Event(enable_timing=True)
        _hold_up(paddle.device.current_stream())
        start.record()
        work()
        end.record()
        overtaken = start.query()
        end.synchronize()
        return None if overtaken else start.elapsed_time(end) / 1000


def _hold_up(stream: Any) -> None:
    """Make the stream wait while work is queued behind it. Only the driver has a call for that."""
    handle, sleep = ctypes.c_void_p(stream.stream_base.cuda_stream), ctypes.CDLL(None).usleep
    if status := ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc(handle, sleep, HEAD_START_MICROSECONDS):
        raise RuntimeError(f"cuLaunchHostFunc failed with CUDA error {status}")


def _threads() -> int:
    library = ctypes.CDLL(libpaddle.__file__)
    for name in THREAD_GETTERS:
        if hasattr(library, name):
            return getattr(library, name)()
    # A build with neither library has no threads to set.
    return 1
