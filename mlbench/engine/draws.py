"""Other values for a comparison's inputs than the stated ones: new draws, and harder ones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlbench.checking import harder, tolerances
from mlbench.core.workspace import SavedArray, Workspace
from mlbench.engine.run import Run
from mlbench.kinds.registry import kind_of
from mlbench.worker import FLOATS, values
from mlbench.worker.messages import save_arrays

BEFORE, AFTER, NUDGED = "before", "after", "nudged"
# Added to the seed. No seed of the user's is as large.
SEEDS = {BEFORE: 1 << 32, AFTER: 2 << 32}

Inputs = dict[str, SavedArray]


class Draws:
    """Each method gives the inputs that differ from the stated ones. Contenders share the files."""

    def __init__(self) -> None:
        self._saved: dict[tuple[object, ...], SavedArray] = {}

    def new(self, run: Run, draw: str) -> Inputs:
        """From the same distributions. A model keeps its weights."""
        definition, settings = run.case.definition, run.case.settings
        kind = kind_of(definition)
        arrays = kind.arrays(definition, replace(settings, seed=settings.seed + SEEDS[draw]))
        drawn: dict[str, np.ndarray] = {}

        def make(name: str) -> np.ndarray:
            while name not in drawn:
                drawn.update([next(arrays)])
            return drawn[name]

        return {name: self._save(run, name, (draw,), make) for name in _drawn(run)}

    def nudged(self, run: Run) -> Inputs:
        """In the place of given values, which get no new ones: floats nearer zero, or else rolled.

        These may not be valid, so they can only show that a result is remembered.
        """
        definition = run.case.definition
        dtypes = definition.dtypes(run.case.settings)
        given = [name for name, spec in definition.inputs.items() if spec.is_given]
        floats = [name for name in given if dtypes[name] in FLOATS]

        def make(name: str) -> np.ndarray:
            array = _workspace(run).load(name)
            if name not in floats:
                return np.roll(array, 1)
            return values.rounded(
                array * values.draw(0, name, array.shape, "float64", (0.5, 1)), dtypes[name]
            )

        return {
            name: self._save(run, name, (NUDGED,), make) for name in floats or ([] if _drawn(run) else given)
        }

    def harder(self, run: Run, draw: harder.Draw, disturbed: bool = False) -> Inputs:
        """Empty where every input has a `range`, holds integers or is constant, or there is no such draw."""
        definition, settings = run.case.definition, run.case.settings
        dtypes = definition.dtypes(settings)
        data = _drawn(run)
        free = [
            name
            for name, spec in definition.inputs.items()
            if name in data and not spec.range and dtypes[name] in FLOATS
        ]
        precision = self.precision(run)

        def make(name: str) -> np.ndarray:
            array = values.rounded(draw.of(_workspace(run).load(name), precision), dtypes[name])
            step = harder.disturbance(precision)
            return values.disturbed(array, name, dtypes[name], step) if disturbed else array

        key = (draw.name, precision, disturbed)
        return {name: self._save(run, name, key, make) for name in free if precision in draw.amounts}

    @staticmethod
    def precision(run: Run) -> str:
        settings = run.case.settings
        return tolerances.coarsest(
            [tolerances.precision(settings), *run.case.definition.dtypes(settings).values()]
        )

    def _save(
        self, run: Run, name: str, key: tuple[object, ...], make: Callable[[str], np.ndarray]
    ) -> SavedArray:
        stated = _workspace(run).arrays[name]
        key = (*key, name, stated.path, stated.bytes_on_device)
        if key not in self._saved:
            path = save_arrays({name: make(name)}, str(_workspace(run).folder))[name]
            self._saved[key] = SavedArray(path, "", stated.bytes_on_device)
        return self._saved[key]


def paths(inputs: Inputs) -> dict[str, str]:
    return {name: array.path for name, array in inputs.items()}


def workspace_on(run: Run, inputs: Inputs) -> Workspace:
    return replace(_workspace(run), arrays={**_workspace(run).arrays, **inputs})


def _drawn(run: Run) -> list[str]:
    """Nothing says which other values would be valid in the place of given ones."""
    definition = run.case.definition
    given = {name for name, spec in definition.inputs.items() if spec.is_given}
    return [name for name in kind_of(definition).data(definition, run.case.settings) if name not in given]


def _workspace(run: Run) -> Workspace:
    assert run.workspace is not None
    return run.workspace
