"""Calling the user's own measure of quality, in a worker."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Sequence

import numpy as np

from mlbench.worker import Failure
from mlbench.worker.user.calling import parameters
from mlbench.worker.user.loading import Code


@dataclass(frozen=True)
class Request:
    code: Code
    # The .npy files of the contender's outputs, of the exact ones, and of the inputs.
    found: dict[str, str]
    expected: dict[str, str]
    inputs: dict[str, str]
    names: Sequence[str]


def measure(request: Request) -> float | None:
    """`metric(outputs, expected)`, and `inputs` by name. None if it needs `expected`, and there are none."""

    def outputs(paths: dict[str, str]) -> Any:
        arrays = [np.load(paths[f"out.{index}"]) for index in range(len(paths))]
        if len(arrays) == 1:
            return arrays[0]
        return dict(zip(request.names, arrays)) if request.names and all(request.names) else tuple(arrays)

    metric, inputs = request.code.load(), {name: np.load(path) for name, path in request.inputs.items()}
    taken = parameters(metric)
    named = {"inputs": inputs} if "inputs" in taken else {}
    arrays = [outputs(request.found)]
    others = [each for name, each in taken.items() if name != "inputs" and each.kind <= each.KEYWORD_ONLY]
    if len(others) > 1:
        if not request.expected:
            return None
        if others[1].kind in (others[1].POSITIONAL_OR_KEYWORD, others[1].KEYWORD_ONLY):
            named[others[1].name] = outputs(request.expected)
        else:
            arrays.append(outputs(request.expected))
    value = metric(*arrays, **named)
    if (
        np.size(value) != 1
        or np.asarray(value).dtype.kind not in "biuf"
        or not math.isfinite(np.asarray(value).item())
    ):
        raise Failure(f"the metric {request.code} must return one finite number, not {value!r}")
    return float(np.asarray(value).item())
