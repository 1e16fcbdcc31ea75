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
from mlbench.worker.rechecks.caller import equal
from mlbench.worker.user import metrics

NOT_APPLIED = "`quality` was not applied, since no full-precision contender ran beside it; add one"
VARIANT = " in that variant"


def budget(results: Results) -> Budget | None:
    """None for a contender that claims to be exact."""
    definition, settings = results.case.definition, results.case.settings
    if settings.quantize != "none" or definition.lossy:
        return results.budget
    may_be_lossy = results.quantised or tolerances.precision(settings) in HALVES
    by_default = results.budget.of_language_model and definition.tolerance is None
    return results.budget if may_be_lossy and (definition.quality or by_default) else None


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
        name: take(name, array) if name in expected else array
        for name, array in results.ordered(names).items()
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
            verdict,
            problem=f"it is quantised, and differs from the full-precision variant: {verdict.problem}",
        )
        return quality.beside(verdict, found, expected, names, VARIANT)
    verdict = quality.judge(found, expected, names, allowed)
    if verdict.quality and results.metric and stated:
        verdict = quality.judge(found, expected, names, allowed, _metric(results, found, expected, names))
    if verdict.quality and verdict.error is None and not stated:
        # The relative error of a few numbers depends on how near zero they happen to be.
        verdict = replace(verdict, problem=None)
    given = all(spec.is_given for spec in results.case.definition.inputs.values())
    return replace(
        verdict,
        scope=verdict.scope
        or (
            f"it is lossy, so it was judged by its quality budget, on {'the given' if given else 'random'} "
            "inputs"
        ),
    )


def between(ours: Results, theirs: Results) -> Verdict:
    """Where neither has an exact rival: two runtimes round a quantised model in different ways."""
    budgets = (budget(each) or Budget() for each in (ours, theirs))
    cosine = min(quality.COSINE if each.cosine is None else each.cosine for each in budgets)
    names = theirs.inspection.output_names
    verdict = quality.judge(ours.ordered(names), theirs.evidence, names, Budget(cosine=cosine))
    return replace(
        verdict,
        quality=None,
        scope=verdict.scope
        or "compared only roughly, with a lossy contender; add a full-precision one for a closer check",
    )


def without_exact(results: Results, verdict: Verdict) -> Verdict:
    """What is left of a budget where there are no exact results: a metric that needs none."""
    allowed = results.case.definition.quality
    if verdict.problem or allowed is None or budget(results) is None:
        return verdict
    names = results.inspection.output_names
    value = _metric(results, results.evidence, {}, names) if results.metric else None
    if value is None or allowed.at_least is None:
        return replace(verdict, scope="; ".join(filter(None, (verdict.scope, NOT_APPLIED))))
    figures = {"metric": value, "budget": allowed.model_dump(include={"metric", "at_least"})}
    problem = quality.describe_miss(allowed, "metric", value, allowed.at_least)
    return replace(verdict, quality=figures, problem=problem if value < allowed.at_least else None)


def is_constant(first: Results, new: Results, verdicts: Sequence[Verdict]) -> bool:
    """Whether it gave the very same for two inputs whose exact results differ, as its two verdicts show."""
    errors = [
        each.quality["relative_error"] for each in verdicts if each.quality and "cosine" in each.quality
    ]
    differ = len(set(errors)) > 1 and max(errors) > quality.DISTINCT
    return differ and equal(quality.results(new.evidence), first.evidence)


def _metric(results: Results, found: Evidence, expected: Evidence, names: Sequence[str]) -> float | None:
    assert results.metric is not None
    workspace = results.workspace
    outputs = (
        {name: array for name, array in each.items() if name.startswith("out.")} for each in (found, expected)
    )
    mine, right = (save_arrays(each, str(workspace.folder)) for each in outputs)
    return workspace.call(
        metrics.measure, metrics.Request(results.metric, mine, right, workspace.paths, names)
    )
