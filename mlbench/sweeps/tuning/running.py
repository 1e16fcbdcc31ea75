"""Tuning a sweep's workloads into an archive, in which each search and confirmation is an experiment."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from mlbench.config.sweep import Sweep
from mlbench.core.plan import Comparison, Plan
from mlbench.engine.engine import Engine
from mlbench.engine.host import locks
from mlbench.engine.workers.pool import Pool
from mlbench.results import writing
from mlbench.results.records import Record
from mlbench.results.tuning import Answer, Goal
from mlbench.sweeps import execution
from mlbench.sweeps.execution import Assignment
from mlbench.sweeps.tuning import concluding, judging
from mlbench.sweeps.tuning.clock import CONFIRMATION, SEARCH, Clock, Spent
from mlbench.sweeps.tuning.races import Confirmation, Search, Stage


class Watcher(execution.Watcher):
    def starting(self, comparison: Comparison, confirming: bool) -> None:
        """Its contenders are about to be built and checked."""

    def raced(self, records: list[Record], going: int) -> None:
        """A process of each has ended, and so many get another."""


def begin(sweep: Sweep, command: Sequence[str]) -> Assignment:
    assignment = execution.create(sweep, command)
    with writing.errors(assignment.archive):
        writing.replan(assignment.archive, Plan(overrides=sweep.plan.overrides, comparisons=()))
    return assignment


@dataclass
class Tuning:
    planned: Plan
    assignment: Assignment
    goal: Goal
    clock: Clock
    watcher: Watcher
    # The comparisons that are in the archive.
    saved: list[Comparison] = field(default_factory=list)

    def run(self) -> list[Answer]:
        groups = self._groups()
        answers = [Answer(group[0].experiment, group[0].benchmark, self._axes(group[0])) for group in groups]
        for answer in answers:
            answer.problem = concluding.NOTHING_TIMED
        archive = self.assignment.archive
        with (
            writing.sole_sweep(archive),
            writing.errors(archive),
            Pool(archive / writing.LOGS) as pool,
            contextlib.suppress(Spent),
            self.clock.enforced(),
        ):
            self._engine = Engine(pool, self.assignment.locate, self.watcher.building)
            for group, answer in zip(groups, answers, strict=True):
                with locks.holding(locks.needs(group[0]), self.watcher.waiting):
                    self._tune(group, answer)
        return answers

    def _axes(self, comparison: Comparison) -> dict[str, object]:
        searched = ("batch_size",) if self.goal.throughput else ()
        return {key: value for key, value in comparison.axes.items() if key not in searched}

    def _groups(self) -> list[list[Comparison]]:
        """Those that compete for one winner."""
        groups: dict[str, list[Comparison]] = {}
        for each in self.planned.comparisons:
            key = [each.benchmark, self._axes(each)] if self.goal.throughput else each.workload
            groups.setdefault(repr([each.experiment, key]), []).append(each)
        return list(groups.values())

    def _tune(self, group: list[Comparison], answer: Answer) -> None:
        """Where the budget ends in a stage, what it has timed so far still counts."""
        for comparison in group:
            search = Search(comparison, self.goal, self.clock, self.watcher.raced)
            try:
                self._race([search])
            finally:
                concluding.after_search(answer, search.records, self.goal)
            self.clock.release(SEARCH)
        # Where the finalists fail or exceed a limit, the next in the standings get their turn.
        leaders: list[str] = []
        while not answer.winner and (left := concluding.standings(answer)) and left[0].id not in leaders:
            leaders.append(left[0].id)
            stages = self._confirmations(group, answer, len(leaders))
            try:
                self._race(stages)
            finally:
                concluding.after_confirmation(answer, [stage.records for stage in stages], self.goal)
        self.clock.release(CONFIRMATION * len(group))

    def _confirmations(self, group: list[Comparison], answer: Answer, number: int) -> list[Confirmation]:
        chosen = judging.finalists(concluding.standings(answer))
        baselines = [each for each in answer.searched if each.is_baseline and each.seconds]
        ids, end = {each.id for each in (*chosen, *baselines)}, self.clock.after(CONFIRMATION * len(group))
        return [
            Confirmation(each, ids, self.goal, number, end, self.watcher.raced)
            for each in group
            if any(record.workload == each.workload for record in chosen)
        ]

    def _race(self, stages: Sequence[Stage]) -> None:
        """One process of each in turn, so that they share the machine's state. Then they are archived."""
        for stage in stages:
            self.watcher.starting(stage.comparison, isinstance(stage, Confirmation))
        due = {stage: self._engine.steps(stage.comparison, calibrate=False, race=stage) for stage in stages}
        try:
            while due:
                for stage, steps in list(due.items()):
                    try:
                        next(steps)
                    except StopIteration as end:
                        stage.update(end.value)
                        del due[stage]
        finally:
            for steps in due.values():
                steps.close()
            self._save([stage for stage in stages if stage.records])

    def _save(self, stages: Sequence[Stage]) -> None:
        execution.refuse_changed_files(self.assignment)
        self.saved += [stage.comparison for stage in stages]
        archive = self.assignment.archive
        writing.replan(archive, Plan(overrides=self.planned.overrides, comparisons=tuple(self.saved)))
        for stage in stages:
            writing.append(archive, stage.records)
