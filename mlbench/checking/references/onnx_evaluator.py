"""The NumPy evaluator of the `onnx` package, as a source of truth."""

import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlbench.checking import closeness
from mlbench.checking.truth import NO_PEER, Peers
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.core.workspace import Workspace
from mlbench.worker.messages import load_arrays, save_arrays
from mlbench.worker.outcomes import Failure, Timeout

EVALUATOR = "onnx's NumPy evaluator"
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
            return Peers(f"{NO_PEER} ({EVALUATOR} gave up: {failure})")
        expected = load_arrays(files)

        def judge(found: Evidence) -> Verdict:
            verdict = closeness.between_peers(found, expected, [workspace.settings.dtype], tolerance)
            if verdict.against == "none":
                return verdict
            problem = verdict.problem and f"against {EVALUATOR}: {verdict.problem}"
            scope = f"{EVALUATOR}, in the file's own dtypes"
            return replace(verdict, against="reference", scope=scope, problem=problem)

        return judge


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

    arrays = (
        each.astype(np.float32) if each.dtype.name == "bfloat16" else each
        for each in map(np.asarray, outputs)
    )
    return save_arrays({f"out.{index}": array for index, array in enumerate(arrays)}, request.folder)


def _evaluate(path: str, arrays: dict[str, str]) -> list[Any]:
    import onnx
    from onnx.reference import ReferenceEvaluator

    model = onnx.load(path)
    if any(entry.domain == "" and entry.version < OLDEST_EVALUATED_OPSET for entry in model.opset_import):
        model = onnx.version_converter.convert_version(model, OLDEST_EVALUATED_OPSET)
    feed = {}
    for declared in model.graph.input:
        if declared.name in arrays:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
            feed[declared.name] = np.load(arrays[declared.name]).astype(dtype)
    return ReferenceEvaluator(model).run(None, feed)
