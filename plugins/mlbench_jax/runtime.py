"""JAX, started in a worker. Importing this module starts no XLA client."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
from pathlib import Path
from typing import Any, Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from mlbench.worker import (
    Backend,
    Failure,
    Function,
    Graph,
    Job,
    OutOfMemory,
    Runtime,
    Unavailable,
    Unsupported,
    layout,
    leaves,
    viewing,
)
from mlbench_jax import WIDE, operators
from mlbench_jax.keys import Keys

# The largest head depth that cuDNN's fused attention takes, from each compute capability on.
CUDNN_DEPTHS = ((9.0, 256), (8.0, 128))
# JAX imports these when it first compiles, which every forked process would pay for.
LAZY_IMPORTS = (
    "jax.experimental.multihost_utils",
    "jaxlib.mlir.dialects.builtin",
    "jaxlib.mlir.dialects.mhlo",
)

for _module in LAZY_IMPORTS:
    # Other releases of JAX have other modules.
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module(_module)


class JaxRuntime(Runtime):
    def __init__(self, backend: Backend, job: Job) -> None:
        super().__init__(backend, job)
        # XLA sizes its pool from this when the client starts, and only otherwise from the CPU affinity.
        os.environ["PJRT_NPROC"] = str(self.settings.threads)
        self.device = self._select_device()
        self.on_gpu = self.device.platform != "cpu"
        capability = float(self.device.compute_capability) if self.on_gpu else 0.0
        self.ampere = self.check_tf32(capability)
        self._apply_precision()
        _cache_compilations(Path(job.folder, "jax"))
        self.keys = Keys(self.settings.seed)
        gradients = self.settings.mode in ("grad", "train")
        depth = next((depth for least, depth in CUDNN_DEPTHS if capability >= least), 0)
        self.operators = operators.table(self.keys, cudnn_depth=depth, gradients=gradients)

    def _select_device(self) -> Any:
        """Start the client, and make the device JAX's default."""
        if self.settings.device == "cpu":
            # With no other platform started, nothing can land on a GPU.
            jax.config.update("jax_platforms", "cpu")
            if self.settings.shards > 1:
                _split_cpu(self.settings.shards)
            return jax.devices()[0]
        try:
            devices = jax.devices("cuda")
        except RuntimeError as error:
            raise Unavailable(
                f"JAX finds no CUDA device ({error}). It needs an NVIDIA GPU and `pip install 'jax[cuda12]'`"
            ) from error
        device = devices[self.cuda_index(len(devices))]
        jax.config.update("jax_default_device", device)
        return device

    def _apply_precision(self) -> None:
        if self.on_gpu:
            precision = "tensorfloat32" if self.settings.tf32 else "highest"
            jax.config.update("jax_default_matmul_precision", precision)
        nodes = self.job.graph.nodes if self.job.graph else ()
        dtypes = [self.settings.dtype, *(node.args["to"] for node in nodes if node.op == "cast")]
        jax.config.update("jax_enable_x64", any(dtype in WIDE for dtype in dtypes))

    def read_back(self) -> dict[str, Any]:
        # JAX_DISABLE_JIT in the environment makes `jax.jit` do nothing.
        compiles = self.settings.compile == "jit" and not jax.config.jax_disable_jit
        return {
            "threads": _pool_size(),
            "device": f"cuda:{self.device.id}" if self.on_gpu else self.device.platform,
            "tf32": self.ampere and jax.config.jax_default_matmul_precision != "highest",
            "compile": "jit" if compiles else "eager",
        }

    def put(self, array: np.ndarray, dtype: str) -> Any:
        if dtype in WIDE:
            # Without this JAX would narrow the values to 32 bits.
            jax.config.update("jax_enable_x64", True)
        tensor = jax.device_put(np.asarray(array, jnp.dtype(dtype)))
        return (tensor if self.on_gpu else owned(tensor)).block_until_ready()

    def get(self, tensor: Any) -> np.ndarray:
        array = np.asarray(tensor)
        return array.astype(np.float32) if array.dtype == jnp.bfloat16 else array

    def wait(self, result: Any) -> None:
        # A device runs its programs in the order of their dispatch, so waiting for the last is enough.
        # By itself JAX looks into its own pytrees only, and a user's dataclass is none.
        jax.block_until_ready(leaves(result))

    def forward(self, function: Function) -> Function:
        if self.settings.compile == "eager":
            return function
        return self.keys.jit(function)

    def backward(
        self, function: Function, args: Sequence[Any], wrt: Sequence[int], floats: Sequence[int]
    ) -> Function:
        count = len(args)
        # Uncompiled, the gradient of a sum of two arrays is the cotangent itself, and moves no data.
        copy_passed_on = self.settings.compile == "eager" and not self.settings.view

        def step(*values: Any) -> Any:
            def differentiable(*chosen: Any) -> Any:
                inputs = list(values[:count])
                for position, value in zip(wrt, chosen):
                    inputs[position] = value
                outputs = function(*inputs)
                flat = leaves(outputs)
                return tuple(flat[position] for position in floats), outputs

            _, pull_back, outputs = jax.vjp(differentiable, *(values[i] for i in wrt), has_aux=True)
            cotangents = values[count:]
            gradients = pull_back(cotangents)
            if copy_passed_on:
                gradients = [jnp.copy(g) if any(g is c for c in cotangents) else g for g in gradients]
            return outputs, gradients

        return self.forward(step)

    def arrange(self, graph: Graph) -> Graph:
        if self.settings.view and (nodes := viewing(graph)):
            raise Unsupported(f"JAX has no views, so its {nodes[0].op} always copies; use view=false")
        # XLA's CPU convolutions are NHWC inside, as are a GPU's tensor cores.
        nhwc = self.choose_layout(graph, "nhwc")
        return layout.arrange(graph, nhwc, filters=layout.HWIO, heads=layout.BTHD)

    def explain(self, error: Exception) -> Failure | None:
        # Older releases have no public name for this subclass.
        if isinstance(error, getattr(jax.errors, "JaxRuntimeError", RuntimeError)):
            reason = str(error).partition("\n")[0]
            if reason.startswith("RESOURCE_EXHAUSTED") or "Out of memory allocating" in reason:
                return OutOfMemory(f"{reason} Use smaller inputs.")
            if reason.startswith("UNIMPLEMENTED"):
                return Unsupported(f"XLA cannot run this on {self.settings.device}: {reason}")
        return None

    def device_peak(self) -> int | None:
        """From the executables' statistics: the allocator's peak includes autotuning and cannot be reset."""
        if not self.on_gpu or self.settings.compile != "jit" or self.job.kind == "micro":
            return None
        used = jax.devices("cuda")[self.device.id :][: self.settings.shards]
        programs = (each.get_compiled_memory_stats() for each in self.device.client.live_executables())
        temporary = max((program.temp_size_in_bytes for program in programs), default=0)
        return temporary + sum(device.memory_stats()["bytes_in_use"] for device in used)

    def device_seconds(self, work: Callable[[], Any]) -> float | None:
        # An event belongs to one device.
        if not self.on_gpu or self.settings.shards > 1:
            return None
        try:
            from mlbench_jax import events
        except ImportError:
            return None  # Older releases of JAX do not expose their stream.
        return events.stopwatch().seconds(work)


def owned(tensors: Any) -> Any:
    """Copies in JAX's own memory. On the CPU a transfer may only borrow NumPy's."""
    if "may_alias" in inspect.signature(jax.device_put).parameters:
        return jax.device_put(tensors, may_alias=False)
    # This compiles a program for each shape.
    return jax.tree_util.tree_map(jnp.copy, tensors)


def _split_cpu(devices: int) -> None:
    if "jax_num_cpu_devices" in jax.config.values:
        jax.config.update("jax_num_cpu_devices", devices)
    else:
        flag = f"--xla_force_host_platform_device_count={devices}"
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flag}"


def _cache_compilations(folder: Path) -> None:
    """The case's first process compiles, and its later ones load what it compiled."""
    compilation_cache.reset_cache()
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)


def _pool_size() -> int:
    """JAX has no call that reports its threads, but Linux lists them by name."""
    count = 0
    for name in Path("/proc/self/task").glob("*/comm"):
        try:
            count += name.read_text().strip() == "tf_XLAEigen"
        except (FileNotFoundError, ProcessLookupError):
            continue  # One of the compiler's threads has just ended.
    return count or int(os.environ["PJRT_NPROC"])
