"""Which contenders are lossy, and holding one against exact results. None of them votes on an exact one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from mlbench.checking import closeness, quality, tolerances
from mlbench.checking.results import Results
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.core.plan import Budget
from mlbench.worker import HALVES
from mlbench.worker.messages import save_arrays
from mlbench.worker.user import metrics

VARIANT = " in that variant"


def budget(results: Results) -> Budget | None:
    """None for a contender that claims to be exact."""
    definition, settings = results.case.definition, results.case.settings
    if settings.quantize != "none" or definition.lossy:
        return definition.quality or Budget()
    return definition.quality if tolerances.precision(settings) in HALVES else None


def is_lossy(results: Results) -> bool:
    """A quantised file is, whether or not the user has said so."""
    return results.quantised or budget(results) is not None


def judge(
    results: Results,
    expected: Evidence,
    names: Sequence[str],
    against: Literal["source", "reference", "peers"],
    stated: bool,
    take: Callable[[str, np.ndarray], np.ndarray] = lambda name, array: array,
) -> Verdict:
    """Only the `stated` inputs go with the user's metric, which may hold labels for them.

    For `take`, see `Outputs`.
    """
    found = {
        name: take(name, array) if name in expected else array for name, array in results.evidence.items()
    }
    verdict = _judge(results, found, expected, names, stated)
    return verdict if verdict.against == "none" else replace(verdict, against=against)


def _judge(
    results: Results, found: Evidence, expected: Evidence, names: Sequence[str], stated: bool
) -> Verdict:
    allowed = budget(results)
    if allowed is None:
        precision = tolerances.precision(results.case.settings)
        verdict = closeness.between_peers(found, expected, [precision], results.case.definition.tolerance)
        if not verdict.problem:
            return verdict
        verdict = replace(
            verdict, problem=f"it is quantised, and differs from the exact variant: {verdict.problem}"
        )
        return quality.beside(verdict, found, expected, names, VARIANT)
    verdict = quality.judge(found, expected, names, allowed)
    if verdict.quality and results.metric and stated:
        workspace = results.workspace
        mine, right = (save_arrays(_outputs(each), str(workspace.folder)) for each in (found, expected))
        request = metrics.Request(results.metric, mine, right, workspace.paths, names)
        verdict = quality.judge(found, expected, names, allowed, workspace.call(metrics.measure, request))
    given = all(spec.is_given for spec in results.case.definition.inputs.values())
    return replace(
        verdict, scope=verdict.scope or f"by its quality, on {'the given' if given else 'random'} inputs"
    )


def between(ours: Results, theirs: Results) -> Verdict:
    """Where neither has an exact rival: two runtimes round a quantised model in different ways."""
    budgets = (budget(each) or Budget() for each in (ours, theirs))
    cosine = min(quality.COSINE if each.cosine is None else each.cosine for each in budgets)
    verdict = quality.judge(
        ours.evidence, theirs.evidence, theirs.inspection.output_names, Budget(cosine=cosine)
    )
    return replace(verdict, quality=None, scope=verdict.scope or "only roughly, against a lossy contender")


def _outputs(arrays: Evidence) -> Evidence:
    return {name: array for name, array in arrays.items() if name.startswith("out.")}
