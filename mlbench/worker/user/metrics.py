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


def measure(request: Request) -> float:
    """`metric(outputs, expected)`. A parameter called `inputs` gets those."""

    def outputs(paths: dict[str, str]) -> Any:
        arrays = [np.load(paths[f"out.{index}"]) for index in range(len(paths))]
        if len(arrays) == 1:
            return arrays[0]
        return dict(zip(request.names, arrays)) if request.names and all(request.names) else tuple(arrays)

    metric, inputs = request.code.load(), {name: np.load(path) for name, path in request.inputs.items()}
    taken = [name for name, each in parameters(metric).items() if each.default is each.empty]
    others = (inputs if name == "inputs" else outputs(request.expected) for name in taken[1:])
    value = metric(outputs(request.found), *others)
    if (
        np.size(value) != 1
        or np.asarray(value).dtype.kind not in "biuf"
        or not math.isfinite(np.asarray(value).item())
    ):
        raise Failure(f"{request.code} must give one finite number, not {value!r}")
    return float(np.asarray(value).item())
