"""Judging contenders by what the user's NumPy reference gives."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mlbench.checking import closeness, gradients, tolerances
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.kinds.base import Trial
from mlbench.worker.graph import FLOATS
from mlbench.worker.outcomes import Failure

WORKER = "mlbench.kinds.function.computing"


def oracle(trial: Trial, code: dict[str, Any]) -> Oracle:
    definition, settings = trial.case.definition, trial.settings
    dtypes = definition.dtypes(settings)
    folder = Path(tempfile.mkdtemp(dir=trial.folder))
    payload = {
        "code": code,
        "arrays": {name: trial.arrays[name] for name in dtypes},
        "folder": str(folder),
        **{key: getattr(settings, key) for key in ("mode", "seed", "dtype")},
    }
    try:
        answer = trial.isolated(f"{WORKER}:compute", payload, (WORKER,))
    except Failure as failure:
        raise Failure(f"the reference failed: {failure}") from failure
    expected = {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in answer["scales"]}
    slopes = [_loaded(folder, *numbered) for numbered in enumerate(answer["slopes"])]
    shapes = {name: array.shape for name, array in expected.items()}
    shapes |= {f"grad.{each.name}": definition.inputs[each.name].shape for each in slopes}
    precision = tolerances.coarsest([*dtypes.values(), *([tolerances.TF32] if settings.tf32 else [])])
    if not set(FLOATS) & set(dtypes.values()):
        precision = settings.dtype

    def verdicts(found: Evidence) -> Iterator[Verdict]:
        for name, array in expected.items():
            dtype = tolerances.coarsest((precision, found[name].dtype.name))
            allowed = tolerances.VALUES[dtype] if definition.tolerance is None else definition.tolerance
            scale = max(answer["scales"][name], tolerances.SMALLEST_NORMAL[dtype])
            yield closeness.compare(name, found[name], array, allowed, scale)
        for each in slopes:
            yield each.judge(found[f"grad.{each.name}"], precision, definition.tolerance)

    def judge(found: Evidence) -> Verdict:
        problem = closeness.misshapen(found, shapes)
        return Verdict("reference", problem=problem) if problem else closeness.worst(verdicts(found))

    return judge


def _loaded(folder: Path, number: int, fields: dict[str, Any]) -> gradients.Slopes:
    directions = list(np.load(folder / f"directions{number}.npy", mmap_mode="r"))
    return gradients.Slopes(**fields, directions=directions, expected=np.load(folder / f"slopes{number}.npy"))
