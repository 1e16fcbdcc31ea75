"""Handing the results of each case's first process to the judge."""

from mlbench.checking.judge import Judge, Results, peer_groups
from mlbench.core.plan import Definition
from mlbench.engine.run import Run, live
from mlbench.kinds.registry import kind_of
from mlbench.worker import Mismatch


def check(runs: list[Run], standard: Definition | None) -> None:
    """Give each live run its verdict, and fail those that are wrong."""
    variants = [*filter(None, [standard]), *(run.case.definition for run in runs if run.job)]
    judge = Judge(variants, lambda definition, settings: kind_of(definition).truth(definition, settings))
    unjudged: dict[Results, Run] = {}
    given = {
        run: Results(run.case, run.workspace, run.job.optimizer, run.first.inspection)
        for run in live(runs)
        if run.workspace and run.job
    }
    for run, results in given.items():
        with run.attempt():
            run.verdict = judge.by_reference(results, list(given.values()))
            if run.verdict is None:
                unjudged[results] = run
    for group in peer_groups(unjudged):
        first = unjudged[group[0]]
        with first.attempt():
            for results, verdict in zip(group, judge.by_peers(group), strict=True):
                unjudged[results].verdict = verdict
        # If the check itself failed, none of the group may pass.
        for results in group:
            if first.failure:
                unjudged[results].fail(first.failure)
    for run in runs:
        if run.verdict and run.verdict.problem:
            run.fail(Mismatch(run.verdict.problem))
