"""The NumPy evaluator of the `onnx` package, as a source of truth.

It has faults of its own, in pooling for one, so it condemns a contender only together with a witness.
"""

import functools
import importlib.util
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlbench.checking import closeness
from mlbench.checking.truth import NO_PEER, Peers
from mlbench.checking.verdict import Evidence, Oracle, OracleWithRivals, Verdict
from mlbench.core.workspace import Workspace
from mlbench.worker.messages import load_arrays, save_arrays
from mlbench.worker.outcomes import Failure, Timeout
from mlbench.worker.parts.onnx_outputs import as_array

EVALUATOR = "onnx's NumPy evaluator"
UNOPTIMISED = "ONNX Runtime without graph optimisations"
# Some of its operators are Python loops, so a model's size does not bound its time.
MOST_SECONDS = 10.0
# It gives Softmax and BatchNormalization their newer meaning in older opsets too.
OLDEST_EVALUATED_OPSET = 14


@dataclass(frozen=True)
class Request:
    path: str
    # The .npy file of each input.
    arrays: dict[str, str]
    folder: str
    seconds: float


@dataclass(frozen=True)
class OnnxReference:
    # Finds the model, which may be among an archive's files.
    path: Callable[[Workspace], str]

    def oracle(self, workspace: Workspace, tolerance: float | None) -> Oracle | Peers:
        request = Request(self.path(workspace), workspace.paths, str(workspace.folder), MOST_SECONDS)
        try:
            files = workspace.call(save_outputs, request, "onnx.reference")
        except Failure as failure:
            # The evaluator lacks operators that a runtime has, which is no fault of the contender's.
            return Peers(f"{NO_PEER} ({EVALUATOR} could not run the file: {failure})")
        return _Judge(load_arrays(files), workspace, request, tolerance)


@dataclass
class _Judge(OracleWithRivals):
    expected: Evidence
    workspace: Workspace
    request: Request
    tolerance: float | None

    def __call__(self, found: Evidence, rivals: Sequence[Callable[[], Evidence]] = ()) -> Verdict:
        dtypes: list[str] = [self.workspace.settings.dtype]
        verdict = closeness.between_peers(found, self.expected, dtypes, self.tolerance)
        if verdict.against == "none":
            return verdict
        scope = f"the reference is {EVALUATOR}, in the file's own dtypes"
        if not verdict.problem:
            return replace(verdict, against="reference", scope=scope)
        if nan := closeness.unchecked(found, scope).problem:
            return Verdict("reference", scope=scope, problem=nan)
        dtypes += [array.dtype.name for array in (*found.values(), *self.expected.values())]

        def apart(name: str, *sides: Evidence) -> Verdict:
            mine, theirs = ({name: side[name]} if name in side else {} for side in sides)
            return closeness.between_peers(mine, theirs, dtypes, self.tolerance)

        # Output by output, so that the evaluator's fault in one excuses nothing in another.
        faults = {
            name: apart(name, found, self.expected) for name in closeness.results({**self.expected, **found})
        }
        for who, witness in self._witnesses(rivals):
            for name, fault in faults.items():
                # A witness between the two, within the tolerance of both, takes no side.
                sides = fault.problem and not apart(name, witness, self.expected).problem
                if sides and apart(name, found, witness).problem:
                    problem = f"it differs from {EVALUATOR}, with which {who} agrees: {fault.problem}"
                    return replace(fault, against="reference", scope=scope, problem=problem)
        where = verdict.problem.replace("its peer", "the evaluator")
        scope = (
            f"not checked: {EVALUATOR} disagrees ({where}), but it has bugs of its own and no other result "
            "confirms it; add another backend to decide"
        )
        return Verdict("none", scope=scope, undecided=True)

    def _witnesses(self, rivals: Sequence[Callable[[], Evidence]]) -> Iterator[tuple[str, Evidence]]:
        yield from (("another contender", load()) for load in rivals)
        if self._unoptimised:
            yield UNOPTIMISED, self._unoptimised

    @functools.cached_property
    def _unoptimised(self) -> Evidence | None:
        if not importlib.util.find_spec("onnxruntime"):
            return None
        try:
            return load_arrays(self.workspace.call(save_unoptimised, self.request, "onnxruntime"))
        except Failure:
            return None


def save_unoptimised(request: Request) -> dict[str, str]:
    """In a worker: as `save_outputs`, but by ONNX Runtime's plain CPU kernels, one node at a time."""
    import onnx
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(request.path, options, providers=["CPUExecutionProvider"])
    feed = _feed(onnx.load(request.path, load_external_data=False), request.arrays)
    return _saved(session.run(None, feed), request.folder)


def save_outputs(request: Request) -> dict[str, str]:
    """In a worker: evaluate the model, and give the .npy file of each output."""

    def give_up(*_: object) -> None:
        raise Timeout(f"it took over {request.seconds:g} s of CPU time")

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, request.seconds)
    try:
        outputs = _evaluate(request.path, request.arrays)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return _saved(outputs, request.folder)


def _saved(outputs: list[Any], folder: str) -> dict[str, str]:
    return save_arrays({f"out.{index}": as_array(output) for index, output in enumerate(outputs)}, folder)


def _evaluate(path: str, arrays: dict[str, str]) -> list[Any]:
    import onnx
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun

    class ZipMap(OpRun):
        """It lacks this last node of scikit-learn's classifiers. The rows are as `as_array` makes them."""

        op_domain = "ai.onnx.ml"

        def _run(self, x: np.ndarray, classlabels_int64s: Any = None, classlabels_strings: Any = None) -> Any:
            return (np.atleast_2d(x)[:, np.argsort(classlabels_int64s or classlabels_strings)],)

    model = onnx.load(path)
    if any(entry.domain == "" and entry.version < OLDEST_EVALUATED_OPSET for entry in model.opset_import):
        model = onnx.version_converter.convert_version(model, OLDEST_EVALUATED_OPSET)
    outputs = ReferenceEvaluator(model, new_ops=[ZipMap]).run(None, _feed(model, arrays))
    # It wraps an optional in a list.
    return [
        each[0] if declared.type.HasField("optional_type") and isinstance(each, list) else each
        for each, declared in zip(outputs, model.graph.output, strict=True)
    ]


def _feed(model: Any, arrays: dict[str, str]) -> dict[str, np.ndarray]:
    import onnx

    feed = {}
    for declared in model.graph.input:
        if declared.name in arrays:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
            feed[declared.name] = np.load(arrays[declared.name]).astype(dtype)
    return feed
