"""The user's NumPy function, as a source of truth."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mlbench.checking import closeness, differences, gradients, ordinary, ordinary_gradients, tolerances
from mlbench.checking.references.function_values import Request, compute, save_outputs, single_slopes
from mlbench.checking.truth import Outputs
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.worker import FLOATS, Failure
from mlbench.worker.messages import load_arrays
from mlbench.worker.user.loading import Code

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class FunctionReference:
    definition: Definition
    # Finds the function, which may be among an archive's files.
    code: Callable[[Workspace], Code]
    # The libraries that its file imports, to be imported once for all evaluations.
    preload: Callable[[Workspace], Sequence[str]]

    def _call(self, function: Callable[[Request], Answer], workspace: Workspace) -> Answer:
        paths = {name: workspace.paths[name] for name in self.definition.inputs}
        request = Request(self.code(workspace), paths, str(workspace.folder), workspace.settings)
        return workspace.call(function, request, *self.preload(workspace))

    def outputs(self, workspace: Workspace) -> Outputs:
        return Outputs(load_arrays(self._call(save_outputs, workspace)))

    def oracle(self, workspace: Workspace, tolerance: float | None) -> Oracle:
        definition, settings = self.definition, workspace.settings
        dtypes = definition.dtypes(settings)
        try:
            answer = self._call(compute, workspace)
        except Failure as failure:
            raise Failure(f"the `reference` function failed: {failure}") from failure
        expected, slopes = load_arrays(answer.expected), []
        for name, (files, scale, vanishes, doubt) in answer.slopes.items():
            directions, values = load_arrays(files).values()
            slopes.append(gradients.Slopes(name, list(directions), values, scale, vanishes, True, doubt))
        shapes = {name: array.shape for name, array in expected.items()}
        shapes |= {f"grad.{each.name}": definition.inputs[each.name].shape for each in slopes}
        precision = tolerances.coarsest(
            [
                *dtypes.values(),
                *([tolerances.precision(settings)] if settings.tf32 or settings.autocast else []),
            ]
        )
        if not set(FLOATS) & set(dtypes.values()):
            precision = settings.dtype
        singles = functools.cache(lambda: load_arrays(self._call(single_slopes, workspace)))

        def verdicts(found: Evidence) -> Iterator[Verdict]:
            for name, array in expected.items():
                dtype = tolerances.coarsest((precision, found[name].dtype.name))
                allowed = tolerances.VALUES[dtype] if tolerance is None else tolerance
                scale = max(answer.scales[name], tolerances.SMALLEST_NORMAL[dtype])
                yield differences.compare(name, found[name], array, allowed, scale)
                file = answer.responses.get(name)
                response = functools.partial(np.load, file, mmap_mode="r") if file else None
                yield from ordinary.compare(
                    name, found[name], array, allowed, scale, dtype, response=response
                )
            for each in slopes:
                key = f"grad.{each.name}"
                yield each.judge(found[key], precision, tolerance, closeness.roughness(key, found))
                if ordinary_gradients.are_hidden(found[key]):
                    x, slopes_at = workspace.load(each.name), singles()[each.name]
                    yield from ordinary_gradients.compare(key, found[key], x, slopes_at, precision, tolerance)

        def judge(found: Evidence) -> Verdict:
            problem = closeness.misshapen(found, shapes)
            return Verdict("reference", problem=problem) if problem else closeness.worst(verdicts(found))

        return judge
