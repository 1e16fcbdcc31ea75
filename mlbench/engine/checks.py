"""Handing the results of each case's first process to the judge."""

from dataclasses import replace

from mlbench.checking.judge import Judge, Results, peer_groups
from mlbench.checking.linking import link
from mlbench.core.plan import Comparison, Definition
from mlbench.core.workspace import Workspace
from mlbench.engine.run import Run, live
from mlbench.kinds.registry import kind_of
from mlbench.worker import Mismatch


def check(runs: list[Run], standard: Definition | None) -> None:
    """Give each live run its verdict, and fail those that are wrong."""
    own, given = judge(runs, standard), {results(run): run for run in live(runs)}
    by_reference: list[Results] = []
    unjudged: list[Results] = []
    for each, run in given.items():
        with run.attempt():
            run.verdict = own.by_reference(each, list(given))
            (by_reference if run.verdict else unjudged).append(each)
    groups = peer_groups(unjudged)
    for group in groups:
        first = given[group[0]]
        with first.attempt():
            for each, verdict in zip(group, own.by_peers(group), strict=True):
                given[each].verdict = verdict
        # If the check itself failed, none of the group may pass.
        for each in group:
            if first.failure:
                given[each].fail(first.failure)
    for run in runs:
        if run.verdict and run.verdict.problem:
            run.fail(Mismatch(run.verdict.problem))
    passed = {each: run.verdict for each, run in given.items() if run.verdict and not run.failure}
    for each, verdict in link([by_reference, *groups], passed).items():
        given[each].verdict = verdict


def judge(runs: list[Run], standard: Definition | None) -> Judge:
    variants = [*filter(None, [standard]), *(run.case.definition for run in runs if run.job)]
    return Judge(variants, lambda definition, settings: kind_of(definition).truth(definition, settings))


def results(run: Run, files: dict[str, str] | None = None, workspace: Workspace | None = None) -> Results:
    """Those of its checked call, or those in `files`, which may be for the inputs of another `workspace`."""
    assert run.workspace is not None and run.job is not None
    inspection = replace(run.first.inspection, evidence=files) if files else run.first.inspection
    return Results(run.case, workspace or run.workspace, run.job.optimizer, inspection)


def mark_fragile(run: Run, problem: str, comparison: Comparison) -> None:
    """Raises Mismatch under check=strict."""
    text = f"it passes on the stated inputs, but not {problem}"
    if comparison.check == "strict":
        raise Mismatch(f"{text}. If such inputs cannot occur, give each input a `range`")
    run.notes.setdefault(
        "fragile", f"{text}. A `range` on the inputs rules such values out, and check=strict fails it"
    )
