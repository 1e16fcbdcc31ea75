"""ONNX Runtime in a worker: settings, tensors, and sessions that run on bound memory."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import tempfile
import time
from typing import Any, Callable, Mapping

import numpy as np
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as state

from mlbench.worker import (
    Backend,
    Failure,
    Graph,
    Job,
    OutOfMemory,
    Program,
    Runtime,
    Unavailable,
    Unsupported,
    fetch_outputs,
    values,
)
from mlbench_onnx import ELEMENT_TYPES, staging, value_name
from mlbench_onnxruntime import fallback
from mlbench_onnxruntime.options import CUDA, provider

BFLOAT16 = ELEMENT_TYPES["bfloat16"]
NUMPY_NAMES = {"float": "float32", "double": "float64"}
# ONNX Runtime puts this in the names of the casts that it adds around a float16 node without a kernel.
INSERTED_CAST = b"InsertedPrecisionFreeCast_"

UNPACKED = (
    "its weights are passed as inputs, so ONNX Runtime cannot rearrange them ahead of time. In a saved "
    "model it does, which is often faster; to time that, use weights=constant"
)

NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)\(|Failed to find kernel for ([\w.]+)\(")
# The opset itself does not allow the operator this type.
NO_TYPE = re.compile(r"Type 'tensor\((\w+)\)' of input parameter .* of operator \((\w+)\) .* is invalid")
TOO_NEW = re.compile(
    r"Unsupported model IR version: \d+|Current official support for domain .* till opset \d+"
)
ON_CPU = "fallback to CPU EP has been explicitly disabled"
NO_MEMORY = re.compile(r"Failed to allocate memory for requested buffer|std::bad_alloc|out of memory")
# Running with an I/O binding reports every failure as a RuntimeError.
ERRORS = (state.Fail, state.NotImplemented, state.InvalidGraph, state.RuntimeException, RuntimeError)


class OrtRuntime(Runtime):
    holds_weights = True

    def __init__(self, backend: Backend, job: Job) -> None:
        super().__init__(backend, job)
        if refusal := backend.refusal(self.settings):
            raise Unsupported(refusal)
        self._device, _, index = self.settings.device.partition(":")
        self._index = int(index or 0)
        self._session: Any = None
        self._binding: Any = None
        # Each call takes the next seed, and the seeds 0 and 1 give the same dropout mask.
        ort.set_seed(int(values.generator(self.settings.seed, "dropout").randint(1, 2**30)))
        if self._device == "cuda":
            self._require_cuda()

    def _require_cuda(self) -> None:
        if CUDA not in ort.get_available_providers():
            raise Unavailable("this build of onnxruntime has no CUDA; install onnxruntime-gpu in its place")
        if hasattr(ort, "preload_dlls"):
            ort.preload_dlls()
        try:
            self.put(np.zeros(1, np.float32), "float32")
        except (RuntimeError, state.Fail) as error:
            raise Unavailable(f"onnxruntime cannot use {self.settings.device}: {error}") from error

    def read_back(self) -> dict[str, Any]:
        if self._session is None:
            # What the session will be made with.
            device, tf32, options = self.settings.device, self.settings.tf32, self._options()
        else:
            cuda = self._session.get_provider_options().get(CUDA)
            device = f"cuda:{cuda['device_id']}" if cuda else "cpu"
            tf32 = bool(cuda) and cuda["use_tf32"] == "1"
            options = self._session.get_session_options()
        return {"threads": options.intra_op_num_threads, "device": device, "tf32": tf32, "compile": "graph"}

    def put(self, array: np.ndarray, dtype: str) -> Any:
        allocate = ort.OrtValue.ortvalue_from_shape_and_type
        if dtype == "bfloat16":
            # The values are already rounded, so the lower half of each float32 is zero.
            bits = np.array(np.asarray(array, np.float32).view(np.uint32) >> 16, np.uint16, order="C")
            tensor = allocate(array.shape, BFLOAT16, self._device, self._index)
            tensor.update_inplace(ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, BFLOAT16))
        else:
            tensor = allocate(array.shape, np.dtype(dtype).type, self._device, self._index)
            tensor.update_inplace(np.asarray(array, dtype, order="C"))
        return tensor

    def get(self, tensor: Any) -> np.ndarray:
        # Always a copy: the next call writes over a bound output.
        if not isinstance(tensor, ort.OrtValue):
            return np.array(tensor)
        if self.dtype(tensor) != "bfloat16":
            return np.array(tensor.numpy())
        host = ort.OrtValue.ortvalue_from_shape_and_type(tensor.shape(), BFLOAT16)
        host.update_inplace(tensor)
        bits = np.frombuffer(ctypes.string_at(host.data_ptr(), host.tensor_size_in_bytes()), np.uint16)
        return (bits.astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape())

    def dtype(self, tensor: Any) -> str:
        if not isinstance(tensor, ort.OrtValue):
            return super().dtype(tensor)
        name = re.sub(r"^tensor\((.*)\)$", r"\1", tensor.data_type())
        return NUMPY_NAMES.get(name, name)

    def wait(self, result: Any) -> None:
        if self._device == "cuda" and self._binding is not None:
            self._binding.synchronize_outputs()

    def explain(self, error: Exception) -> Failure | None:
        if not isinstance(error, ERRORS):
            return None
        message, dtype, device = str(error), self.settings.dtype, self.settings.device
        if found := NO_KERNEL.search(message):
            return Unsupported(
                f"onnxruntime has no {found[1] or found[2]} kernel for {dtype} on {device}; try another "
                "dtype or backend"
            )
        if found := NO_TYPE.search(message):
            return Unsupported(
                f"ONNX's {found[2]} does not take {found[1]} in this model's opset; use another dtype"
            )
        if found := TOO_NEW.search(message):
            return Unsupported(f"the model is newer than this onnxruntime; upgrade it ({found[0]})")
        if ON_CPU in message:
            return Unsupported(
                f"onnxruntime would run part of this on the CPU and not on {device}; use device=cpu"
            )
        if NO_MEMORY.search(message):
            return OutOfMemory(f"onnxruntime ran out of memory on {device}; use smaller shapes")
        return None

    def session(self, graph: Graph) -> Program:
        staging.require_runnable(graph, self.settings)
        load = functools.partial(
            self.program,
            feed=lambda: staging.feed(self, graph),
            evidence=lambda found: fetch_outputs(self, graph, [found[value_name(t)] for t in graph.outputs]),
            has_float16=any(t.dtype == "float16" for n in graph.nodes for t in (*n.inputs, *n.outputs)),
            # It removes a Dropout even in training mode.
            disabled=("EliminateDropout",),
        )
        program = staging.load(self.job, graph, load, TOO_NEW)
        packs = any(tensor.dtype == "float32" for tensor in staging.packable(graph))
        if self._device == "cpu" and self.settings.cache == "warm" and packs:
            program.caveats["weights"] = UNPACKED
        return program

    def program(
        self,
        path: str,
        feed: Callable[[], dict[str, Any]],
        evidence: Callable[[dict[str, Any]], dict[str, np.ndarray]],
        has_float16: bool,
        disabled: tuple[str, ...] = (),
        axes: Mapping[str, int] | None = None,
        why_unbound: Callable[[Any], str | None] = lambda session: None,
    ) -> Program:
        """Run a model's file on what `feed` makes. `evidence` gets the outputs by name, in the file's order.

        `disabled` names graph optimisers, and `axes` gives the sizes of the model's symbolic axes.
        `why_unbound` says why a session's outputs cannot be bound, if so.
        """
        start = time.perf_counter()
        session = self._session = self._open(path, self._options(axes), disabled)
        compile_seconds = time.perf_counter() - start
        if has_float16:
            self._refuse_inserted_casts(path, self._options(axes), disabled)
        names = [output.name for output in session.get_outputs()]

        unbound = why_unbound(session)

        def fresh_args() -> tuple[Any, ...]:
            return (names, feed()) if unbound else self._bind(session, feed(), names)

        args = fresh_args()
        self._binding = None if unbound else args[0]

        def read(result: Any, given: tuple[Any, ...]) -> dict[str, np.ndarray]:
            return evidence(dict(zip(names, result if unbound else given[0].get_outputs())))

        def examine(result: Any) -> dict[str, np.ndarray]:
            if self._device == "cuda" and self.job.graph is None:
                program.caveats.update(fallback.caveats(self._kernels(path, self._options(axes), feed())))
            return read(result, args)

        program = Program(
            session.run if unbound else session.run_with_iobinding,
            args,
            evidence=examine,
            read=read,
            compile_seconds=compile_seconds,
            fresh_args=fresh_args,
            details={"providers": session.get_providers()},
        )
        if unbound:
            program.notes.append(
                "session.run is timed, without I/O binding, so each call also allocates its outputs on "
                f"the host. The reason: {unbound}"
            )
        return program

    def _bind(self, session: Any, feed: dict[str, Any], outputs: list[str]) -> tuple[Any, ...]:
        """The arguments of `run_with_iobinding`."""
        binding = session.io_binding()
        for name, tensor in feed.items():
            binding.bind_ortvalue_input(name, tensor)
        # The first call allocates these, and later calls write to the same memory.
        for name in outputs:
            binding.bind_output(name, self._device, self._index)
        if self._device != "cuda":
            return binding, None
        # As on the other backends, calls queue up and `wait` synchronises once a slice.
        run_options = ort.RunOptions()
        run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        return binding, run_options

    def run_apart(self, path: str, axes: Mapping[str, int], feed: dict[str, Any]) -> list[Any]:
        """The outputs of one call in a session of its own, so that the timed one's first is still to come."""
        return self._open(path, self._options(axes), ()).run_with_ort_values(None, feed)

    def _kernels(self, path: str, options: Any, feed: dict[str, Any]) -> list[dict[str, Any]]:
        """What the profiler says of each node of one call. It slows a session, so it gets its own."""
        with tempfile.TemporaryDirectory(dir=self.job.folder) as folder:
            options.enable_profiling = True
            options.profile_file_prefix = os.path.join(folder, "placement")
            session = self._open(path, options, ())
            session.run_with_ort_values(None, feed)
            return fallback.kernels(session.end_profiling())

    def _options(self, axes: Mapping[str, int] | None = None) -> Any:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self.settings.threads
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        for name, size in (axes or {}).items():
            options.add_free_dimension_override_by_name(name, size)
        # This refuses any node on the CPU. Only a user's file has shape operators, which belong there.
        if self._device == "cuda" and self.job.graph is not None:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        return options

    def _open(self, path: str, options: Any, disabled: tuple[str, ...]) -> Any:
        chosen = provider(self.settings)
        session = ort.InferenceSession(
            path, options, providers=[chosen], disabled_optimizers=disabled, enable_fallback=False
        )
        if session.get_providers()[0] != chosen[0]:
            raise Unavailable(f"onnxruntime could not start {chosen[0]}; the case's log says why")
        return session

    def _refuse_inserted_casts(self, path: str, options: Any, disabled: tuple[str, ...]) -> None:
        """Optimise the model in a session of its own, so that writing it out is no part of any time."""
        with tempfile.TemporaryDirectory(dir=self.job.folder) as folder:
            options.optimized_model_filepath = os.path.join(folder, "optimised.onnx")
            options.add_session_config_entry(
                "session.optimized_model_external_initializers_file_name", "data"
            )
            # Otherwise it warns that the written model suits only this machine.
            options.log_severity_level = 3
            self._open(path, options, disabled)
            with open(options.optimized_model_filepath, "rb") as file:
                widened = INSERTED_CAST in file.read()
        if widened:
            raise Unsupported(
                f"onnxruntime lacks a float16 kernel for this on {self._device}, and would compute it in "
                "float32 between casts; use float32"
            )
