"""What is checked around calls of the user's code: its inputs, its results and the framework's settings."""

from __future__ import annotations

import contextlib
import functools
import os
import random
import sys
from dataclasses import dataclass, replace
from typing import Any, Iterator, Sequence

import numpy as np

from mlbench.worker import FLOATS, Failure, Function, Mismatch, Program, Runtime, Unsupported, leaves
from mlbench.worker.program import named_leaves
from mlbench.worker.user.calling import Calling, parameters
from mlbench.worker.user.live import Live
from mlbench.worker.user.loading import Code

PARTS_OF_COMPLEX = {"complex64": "float32", "complex128": "float64"}
VIEW_NOTE = (
    "its output is its input or a view of it, so no data is moved and the time is only the call's overhead"
)


def real(array: np.ndarray) -> np.ndarray:
    """Complex values as pairs along a last axis, since the checks know real ones only."""
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


@dataclass(frozen=True)
class CodeSpec:
    """The `Job.spec` of the kinds that run the user's code."""

    code: Code
    # The dtype of each input, in order.
    inputs: dict[str, str]
    keep_weights: bool = False
    calling: Calling = Calling()
    # A model may return numbers, and other objects beside its tensors. A kernel that does has a mistake.
    is_model: bool = False
    # Code, or the name of a method, that puts its state back. With any but False the inputs are put back.
    reset: Code | str | bool = False


class Calls:
    """Make it before the code is imported, so that it sees what the import does to the settings."""

    def __init__(self, runtime: Runtime, spec: CodeSpec) -> None:
        self.runtime, self.code, self.dtypes = runtime, spec.code, spec.inputs
        self.keep_weights, self.calling, self.is_model = spec.keep_weights, spec.calling, spec.is_model
        self.reset = spec.reset
        # The types of the objects in its results that are no outputs.
        self._ignored: set[str] = set()
        # The positions of the inputs that can be differentiated.
        self.floats = [index for index, dtype in enumerate(self.dtypes.values()) if dtype in FLOATS]
        self.put = runtime.put
        self._settings = runtime.read_back()
        # The settings that its results show, where none was asked for.
        self._found: dict[str, str] = {}

    def seed(self) -> None:
        """Seed the generators of Python and NumPy, which the user's code may draw from."""
        random.seed(self.runtime.settings.seed)
        np.random.seed(self.runtime.settings.seed)

    def inputs(self) -> tuple[Any, ...]:
        return tuple(self.put(self.runtime.job.array(name), dtype) for name, dtype in self.dtypes.items())

    def adapted(self, function: Function) -> Function:
        """The code as a function of the inputs, that gives what the mode is about: outputs, or the loss."""
        calling, settings, names = self.calling, self.runtime.settings, list(self.dtypes)
        function = calling.by_position(function, names)
        function = calling.with_loss(function, names) if self.gives_loss else calling.with_outputs(function)
        return self.runtime.autocast(function) if settings.autocast else function

    @property
    def gives_loss(self) -> bool:
        return self.calling.loss is not None and self.runtime.settings.mode in ("eval", "train")

    def require_unchanged(self, inputs: Sequence[Any]) -> None:
        for name, tensor in zip(self.dtypes, inputs):
            if hasattr(tensor, "is_deleted") and tensor.is_deleted():
                raise Mismatch(
                    f"{self.code} donates its input {name}, so it can be called only once; "
                    "`reset: true` gives each call a new one"
                )
            if not np.array_equal(self.runtime.get(tensor), self.runtime.job.array(name), equal_nan=True):
                raise Mismatch(
                    f"{self.code} changes its input {name}, so later calls would get other values; make it "
                    "work on a copy, or add `reset: true` to have the input restored before each call"
                )

    def tensors(self, result: Any) -> list[Any]:
        """The result's outputs, if they are the framework's tensors and of the dtype that was asked for."""
        return [leaf for _, leaf in self._named(result)]

    def names(self, result: Any) -> list[str]:
        """Of `tensors`. A position is no name."""
        return [name if name.strip("0123456789.") else "" for name, _ in self._named(result)]

    def _named(self, result: Any) -> list[tuple[str, Any]]:
        if self.gives_loss:
            found = [("loss", result)]
        elif self.calling.outputs:
            pairs = zip(self.calling.outputs, result)
            found = [leaf for name, output in pairs for leaf in named_leaves(output, str(name))]
        else:
            found = named_leaves(result)
        if self.is_model:
            found = self._without_objects(found)
        for _, leaf in found or [("", result)]:
            if self.is_tensor(leaf):
                self.require_dtype(self.runtime.dtype(leaf))
            elif not (self.is_model and _is_number(leaf)):
                raise Failure(
                    f"{self.calling.loss if self.gives_loss else self.code} returned {_described(leaf)}; "
                    f"it must return {self.runtime.backend.name} tensors, alone or in a tuple, list, dict "
                    "or dataclass"
                )
        return found

    def _without_objects(self, found: list[tuple[str, Any]], depth: int = 3) -> list[tuple[str, Any]]:
        """Without the likes of a key-value cache. Where there is nothing else, their attributes count."""
        outputs = [(name, leaf) for name, leaf in found if hasattr(leaf, "dtype") or _is_number(leaf)]
        if outputs or not (found and depth):
            self._ignored.update(type(leaf).__name__ for name, leaf in found if name not in dict(outputs))
            return outputs
        inside = (
            each for name, leaf in found for each in named_leaves(getattr(leaf, "__dict__", None), name)
        )
        kept = [(name, leaf) for name, leaf in inside if self.is_tensor(leaf) or hasattr(leaf, "__dict__")]
        # What is private may not be there yet, as the result of a future.
        kept = [(name, leaf) for name, leaf in kept if "._" not in f".{name}"]
        return self._without_objects(kept, depth - 1)

    def is_tensor(self, leaf: Any) -> bool:
        package = type(leaf).__module__.partition(".")[0]
        return (package in self.runtime.backend.modules and hasattr(leaf, "dtype")) or isinstance(
            leaf, self._tensor_type
        )

    @functools.cached_property
    def _tensor_type(self) -> type:
        return type(self.runtime.put(np.zeros(1, np.float32), "float32"))

    def require_dtype(self, dtype: str) -> None:
        asked = self.runtime.settings.dtype
        # An argument such as `to: float16` asks for a dtype too.
        named = (asked, self.runtime.settings.autocast, *self.dtypes.values(), *self.code.args.values())
        dtype = PARTS_OF_COMPLEX.get(dtype, dtype)
        if dtype in FLOATS and dtype not in named:
            if isinstance(self.code, Live) and not (self.floats or self.is_model):
                # With no float among the caller's arrays, nothing has asked for a dtype.
                self._found["dtype"] = dtype
                return
            raise Unsupported(
                f"{self.code} returned {dtype} where {asked} was asked for; make it keep its inputs' dtype"
            )

    def host(self, tensor: Any) -> np.ndarray:
        if _is_number(tensor):
            return np.array(tensor)
        with self._refusing_lazy(tensor):
            # A copy, since later calls may write to this memory.
            return real(np.array(self.runtime.get(tensor)))

    @contextlib.contextmanager
    def _refusing_lazy(self, tensor: Any) -> Iterator[None]:
        """A tensor class of the user's could leave the work until its values are read, which is not timed."""
        if type(tensor).__module__.partition(".")[0] in (*self.runtime.backend.modules, "numpy", "builtins"):
            yield
            return
        ran: list[str] = []
        sys.setprofile(lambda frame, *_: ran.append(frame.f_code.co_filename))
        try:
            yield
        finally:
            sys.setprofile(None)
        if set(map(os.path.realpath, set(ran))) & set(map(os.path.realpath, self.code.files)):
            raise Mismatch(
                f"{self.code} returns a {type(tensor).__name__}, which runs code of yours when it is read, "
                "so work may be left out of the time; return a plain tensor"
            )

    def name_crossed_inputs(self, program: Program, function: Any) -> None:
        """Inputs are passed by position, which is seldom meant where their names are those of other ones."""
        if withheld := self.calling.withheld(function, list(self.dtypes)):
            program.caveats["withheld"] = withheld
        if self.calling.keywords:
            return
        positional = [name for name, each in parameters(function).items() if each.kind < each.VAR_POSITIONAL]
        crossed = [
            f"the input {given} goes to the parameter {taken}"
            for given, taken in zip(self.dtypes, positional)
            if given != taken and given in positional
        ]
        if crossed:
            program.caveats["crossed"] = (
                f"inputs are passed to {self.code} in the order in which they are written, so "
                f"{' and '.join(crossed)}; if that is not meant, reorder `inputs` or add `keywords: true`"
            )

    def outputs(self, result: Any) -> dict[str, np.ndarray]:
        return {f"out.{index}": self.host(leaf) for index, leaf in enumerate(self.tensors(result))}

    def guard(self, program: Program) -> Program:
        """Watch the inputs, which lead the program's arguments, and the settings."""
        evidence, fresh = program.evidence, program.fresh_args
        watched, job = {"first": program.args}, self.runtime.job

        def verify() -> None:
            for args in watched.values():
                self.require_unchanged(leaves(args))

        def fresh_args() -> tuple[Any, ...]:
            assert fresh is not None
            args = fresh()
            if self.runtime.job is job:
                watched.setdefault("cold", args)
            return args

        def checked(result: Any) -> dict[str, np.ndarray]:
            self.require_settings()
            beside = [each for each in (self.reset, self.calling.loss) if isinstance(each, Code)]
            files = [file for each in (self.code, *beside) for file in each.files]
            replace(self.code, files=files).describe(program)
            found = evidence(result)
            program.settings.update(self._found)
            if self._ignored:
                program.caveats["ignored"] = (
                    f"its result holds a {' and a '.join(sorted(self._ignored))}, which is not checked, "
                    "unlike its tensors; list the parts to check under `outputs` to silence this note"
                )
            return found

        program.verify, program.evidence, program.users_inputs = verify, checked, self.dtypes
        program.fresh_args = fresh_args if fresh else None
        return program

    def require_settings(self) -> None:
        now = self.runtime.read_back()
        for key in ("threads", "device", "tf32", "onednn"):
            if now.get(key) not in (self._settings.get(key), getattr(self.runtime.settings, key)):
                raise Unsupported(
                    f"{self.code} changes {key} from {self._settings.get(key)} to {now.get(key)}; remove "
                    f"that from the code, and use mlbench's `{key}` setting"
                )


def _described(value: Any) -> str:
    package = type(value).__module__.partition(".")[0]
    name = f"{package}.{type(value).__name__}".replace("builtins.", "")
    return "None" if value is None else f"an object of type {name}"


def _is_number(leaf: Any) -> bool:
    """One of Python's, or what stands for one while an exporter traces."""
    return hasattr(leaf, "__float__") and not hasattr(leaf, "dtype")


def is_view(output: Any, given: Any) -> bool:
    """Whether a result lies in an input's memory, where the framework's tensors tell."""
    if isinstance(output, np.ndarray):
        return np.may_share_memory(output, given)
    if hasattr(output, "data_ptr") and "sparse" not in str(getattr(output, "layout", "")):
        return 0 <= output.data_ptr() - given.data_ptr() < int(given.numel()) * given.element_size()
    return output is given
