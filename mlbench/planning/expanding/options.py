"""The settings that say how to run an experiment. They have one value, and no part in any id."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlbench.cases import Measure
from mlbench.errors import Invalid
from mlbench.planning.composing import Configs
from mlbench.planning.expanding.matrix import Matrix
from mlbench.planning.expanding.rules import Baseline
from mlbench.planning.language import settings
from mlbench.planning.reading.nested import listed


@dataclass(frozen=True)
class Options:
    measure: Measure
    baseline: Baseline
    only: list[str] | None
    out: Path | None
    steps: int | None
    timeout: float
    profile: bool
    max_flops: float | None
    max_cases: int
    max_bytes: float


def read(matrix: Matrix, configs: Configs) -> Options:
    scope = matrix.constants()
    values: dict[str, Any] = {key: settings.DEFAULTS[key] for key in settings.RUN}
    for key in matrix.run_keys:
        written = scope.fill(list(matrix.axes[key].values), key)
        if key == "only":
            patterns = [pattern for value in written for pattern in listed(value) if pattern is not None]
            values[key] = settings.checked(key, patterns or None)
        elif len(written) > 1:
            raise Invalid(
                key, "this says how to run and not what, so it takes one value. Run a sweep for each"
            )
        elif key == "measure":
            values |= configs.preset(key, "default" if written[0] is None else str(written[0]))
        else:
            values[key] = settings.checked(key, written[0])
    measure = {key: values.pop(f"measure.{key}") for key in Measure.model_fields}
    measure["max_processes"] = max(measure["max_processes"], measure["processes"])
    values["baseline"] = Baseline.parse(values["baseline"])
    values["out"] = values["out"] and Path(os.path.expanduser(values["out"]))
    return Options(measure=Measure(**measure), **values)
