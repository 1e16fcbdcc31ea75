"""The settings that say how to run an experiment. They have one value, and no part in any id."""

from typing import Any

from mlbench.config.composition import Configs
from mlbench.config.expanding.matrix import Matrix
from mlbench.config.language import settings
from mlbench.config.reading.nested import listed
from mlbench.core import catalog
from mlbench.errors import Invalid
from mlbench.settings import Measure, Options


def read(matrix: Matrix, configs: Configs) -> Options:
    scope = matrix.constants()
    values: dict[str, Any] = {key: catalog.DEFAULTS[key] for key in catalog.RUN}
    for key in matrix.run_keys:
        written = scope.fill(list(matrix.axes[key].values), key)
        if key == "only":
            patterns = [pattern for value in written for pattern in listed(value) if pattern is not None]
            values[key] = settings.checked(key, patterns or None)
        elif len(written) > 1:
            raise Invalid(key, "this setting takes only one value. Run mlbench once for each")
        elif key == "measure":
            values |= configs.preset(key, "default" if written[0] is None else str(written[0]))
        else:
            values[key] = settings.checked(key, written[0])
    measure = {key: values.pop(f"measure.{key}") for key in vars(Measure())}
    measure["max_processes"] = max(measure["max_processes"], Measure(**measure).planned_processes)
    return Options(measure=Measure(**measure), **values)
