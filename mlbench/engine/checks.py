"""Handing the results of each case's first process to the judge."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mlbench.checking.judge import Judge
from mlbench.checking.linking import link
from mlbench.checking.results import Results
from mlbench.checking.truth import Truth
from mlbench.core.plan import Comparison, Definition
from mlbench.core.workspace import Workspace
from mlbench.engine.run import Run, live
from mlbench.kinds.registry import kind_of
from mlbench.kinds.shared import sources
from mlbench.worker import Mismatch, Settings


def check(runs: list[Run], standard: Definition | None) -> None:
    """Give each live run its verdict, and fail those that are wrong."""
    given = {results(run): run for run in live(runs)}

    @contextmanager
    def attempt(group: list[Results]) -> Iterator[None]:
        first = given[group[0]]
        with first.attempt():
            yield
        # If the check itself failed, none of the group may pass.
        for each in group:
            if first.failure:
                given[each].fail(first.failure)

    judged = judge(runs, standard).of_all(list(given), attempt)
    for each, verdict in judged.verdicts.items():
        given[each].verdict = verdict
        if verdict.problem:
            given[each].fail(Mismatch(verdict.problem))
    passed = {each: run.verdict for each, run in given.items() if run.verdict and not run.failure}
    for each, verdict in link(judged.groups, passed).items():
        given[each].verdict = verdict


def judge(runs: list[Run], standard: Definition | None) -> Judge:
    cases = [run.case for run in runs if run.job]
    by_source = any(kind_of(case.definition).needs_source(case.definition, case.settings) for case in cases)

    def truth(definition: Definition, settings: Settings) -> Truth:
        kind = kind_of(definition)
        return (by_source and kind.source(definition, settings)) or kind.truth(definition, settings)

    return Judge([*filter(None, [standard]), *(case.definition for case in cases)], truth)


def results(run: Run, files: dict[str, str] | None = None, workspace: Workspace | None = None) -> Results:
    """Those of its checked call, or those in `files`, which may be for the inputs of another `workspace`."""
    assert run.workspace is not None and run.job is not None
    inspection = replace(run.first.inspection, evidence=files) if files else run.first.inspection
    definition, workspace = run.case.definition, workspace or run.workspace
    metric = definition.quality and definition.quality.metric
    code = sources.in_working_tree(metric, {}, workspace) if metric else None
    kind = kind_of(definition)
    quantised, budget = kind.is_quantised(definition), kind.budget(definition, run.case.settings)
    return Results(run.case, workspace, run.job.optimizer, inspection, quantised, code, budget)


def mark_fragile(run: Run, problem: str, comparison: Comparison) -> None:
    """Raises Mismatch under check=strict."""
    text = f"it is right on the benchmark's inputs, but not {problem}"
    if comparison.check == "strict":
        raise Mismatch(f"{text}. If such inputs cannot occur, give each input a `range`")
    run.notes.setdefault(
        "fragile",
        f"{text}. If such inputs cannot occur, give each input a `range`. To make this a failure, use "
        "check=strict",
    )
