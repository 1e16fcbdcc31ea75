"""Running a bisection into an archive, in which each pair of points is a comparison."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from mlbench.config.sweep import Sweep
from mlbench.core import backends
from mlbench.core.origins import Frozen
from mlbench.core.plan import Case, Comparison, Plan
from mlbench.engine.engine import Engine
from mlbench.engine.replicates import StopRule
from mlbench.engine.workers.pool import Pool
from mlbench.errors import ArchiveError, ConfigError
from mlbench.results import archive, attribution, writing
from mlbench.results.bisection import Bisection, Line, Pair
from mlbench.results.records import Record
from mlbench.settings import Measure
from mlbench.sweeps import execution, reruns
from mlbench.sweeps.bisection.judging import MOST, Test
from mlbench.sweeps.bisection.lines import lines
from mlbench.sweeps.bisection.search import runs, search
from mlbench.sweeps.execution import Assignment
from mlbench.worker import parts
from mlbench.worker.parts.profiling import ProfilingPart

STATE = "bisect.json"
# The ids of the cases that ran by themselves. Such a time is of no use, so only a failure has a record.
PASSED = "bisect-passed.txt"
NO_LAUNCHER = (
    "hydra/launcher: each step of a bisection depends on the last, so it takes no launcher. Leave it out"
)
# One process's profile now and then blames an operator by chance, and two seldom blame the same one.
PROFILES = 3
# Enough to see whether a point runs at all.
ONCE = Measure(seconds=0.01, processes=1, max_processes=1, min_slices=1, warmup_seconds=0)


class State(Frozen):
    """With the records so far, all that it takes to go on."""

    # Every point of the range. The archive's own plan has the comparisons that were run.
    plan: Plan
    threshold: float


class Watcher(execution.Watcher):
    def trusting(self, code: list[str]) -> None:
        """This code, which the archive carries or names, is about to run."""

    def starting(self, line: Line, points: Sequence[int], doing: str) -> None:
        """These are about to run."""

    def judged(self, line: Line, pair: Pair, confirming: bool) -> None:
        """The pair is now in the archive."""


def begin(sweep: Sweep, command: Sequence[str], threshold: float) -> Assignment:
    if sweep.launcher:
        raise ConfigError(NO_LAUNCHER)
    lines(sweep.plan)
    assignment = execution.create(sweep, command)
    with writing.errors(assignment.archive):
        writing.replace(
            assignment.archive / STATE, State(plan=sweep.plan, threshold=threshold).model_dump_json()
        )
        (assignment.archive / PASSED).touch()
        writing.replan(assignment.archive, Plan(overrides=sweep.plan.overrides, comparisons=()))
    return assignment


def is_bisection(source: archive.Archive) -> bool:
    return STATE in archive.top_level(source.path)


def run(
    folder: Path, watcher: Watcher, assignment: Assignment | None = None, again: bool = False
) -> Bisection:
    """To its end, from wherever the archive has got. `again` retries the points that did not run."""
    with ExitStack() as stack:
        ledger = Ledger(archive.load(folder), watcher, stack, assignment)
        if again:
            ledger.records = {key: record for key, record in ledger.records.items() if runs(record)}
        threshold, searches = ledger.state.threshold, []
        for line in lines(ledger.state.plan):
            test = Test(threshold, most=max(MOST, line.comparison.measure.max_processes))
            trials = LineTrials(line, ledger)
            found = search(len(line.cases), trials, test)
            found.steps = list(map(trials.explained, found.steps))
            searches.append((line, found))
    return Bisection(searches, threshold)


class Ledger:
    """The archive, and the engine that adds to it once something is missing."""

    def __init__(
        self, source: archive.Archive, watcher: Watcher, stack: ExitStack, assignment: Assignment | None
    ) -> None:
        self.source, self.watcher, self._stack, self._assignment = source, watcher, stack, assignment
        try:
            with archive.member(source.path, STATE) as stream:
                self.state = State.model_validate_json(stream.read())
            with archive.member(source.path, PASSED) as stream:
                self.passed = set(stream.read().decode().split())
        except archive.UNREADABLE as error:
            raise ArchiveError(
                f"{source.path} is no bisection, or its {STATE} is damaged. "
                "To start one: mlbench bisect --help"
            ) from error
        self.records = {(record.experiment, record.id): record for record in source.records}
        self._comparisons = {(each.experiment, each.workload): each for each in source.plan.comparisons}
        self._engine: Engine | None = None

    def known(self, comparison: Comparison) -> list[Record] | None:
        keys = [(comparison.experiment, case.id) for case in comparison.cases]
        return [self.records[key] for key in keys] if all(key in self.records for key in keys) else None

    def run(self, comparison: Comparison, stop: StopRule | None = None) -> list[Record]:
        with writing.errors(self.source.path):
            engine = self._engine or self._start()
            records = engine.run(comparison, self.watcher.waiting, calibrate=False, stop=stop)
            assert self._assignment is not None
            execution.refuse_changed_files(self._assignment)
            if len(records) == 1 and runs(records[0]):
                with open(self.source.path / PASSED, "a", encoding="utf-8") as file:
                    print(records[0].id, file=file)
                self.passed.add(records[0].id)
            else:
                self._save(comparison, records)
        return records

    def _save(self, comparison: Comparison, records: list[Record]) -> None:
        # A replay runs as many processes as this did.
        measure, count = comparison.measure, max(1, *(len(record.samples) for record in records))
        seconds = measure.seconds * count / measure.planned_processes
        as_run = replace(measure, processes=count, max_processes=count, seconds=seconds)
        key = comparison.experiment, comparison.workload
        self._comparisons[key] = comparison.model_copy(update={"measure": as_run})
        planned = Plan(overrides=self.state.plan.overrides, comparisons=tuple(self._comparisons.values()))
        writing.replan(self.source.path, planned)
        writing.append(self.source.path, records)
        self.records |= {(record.experiment, record.id): record for record in records}

    def _start(self) -> Engine:
        if not self.source.path.is_dir():
            raise ConfigError(f"this bisection is unfinished. Go on with: mlbench resume {self.source.path}")
        self._stack.enter_context(writing.sole_sweep(self.source.path))
        if self._assignment is None:
            rerun = reruns.continued(self.source, self.state.plan, [])
            self.watcher.trusting(rerun.code)
            self._assignment = rerun.assignment
        execution.refuse_other_hardware(self._assignment, self.state.plan.cases)
        pool = self._stack.enter_context(Pool(self._assignment.archive / writing.LOGS))
        self._engine = Engine(pool, self._assignment.locate, self.watcher.building)
        return self._engine


class LineTrials:
    def __init__(self, line: Line, ledger: Ledger) -> None:
        self.line, self.ledger, self.watcher = line, ledger, ledger.watcher

    def failure(self, point: int) -> Record | None:
        if self.line.cases[point].id in self.ledger.passed:
            return None
        comparison = self._comparison([point], "by itself", ONCE)
        if not (records := self.ledger.known(comparison)):
            self.watcher.starting(self.line, [point], "Trying")
            records = self.ledger.run(comparison.model_copy(update={"steps": None}))
            self.watcher.finished(records)
        return None if runs(records[0]) else records[0]

    def together(self, before: int, after: int, test: Test, confirming: bool) -> tuple[Record, Record]:
        asked = self.line.comparison.measure
        measure = replace(asked, processes=asked.planned_processes, max_processes=test.most, precision=None)
        comparison = self._comparison([before, after], "confirmation" if confirming else "search", measure)
        if known := self.ledger.known(comparison):
            return known[0], known[1]
        self.watcher.starting(self.line, [before, after], "Confirming" if confirming else "Timing")
        old, new = self.ledger.run(comparison, lambda ratios: all(map(test.is_clear, ratios)))
        if runs(old) and runs(new):
            self.watcher.judged(self.line, test.judge(before, after, old, new), confirming)
        else:
            self.watcher.finished([old, new])
        return old, new

    def explained(self, step: Pair) -> Pair:
        """With the operators that account for it."""
        if not (step.ratio and parts.has(backends.backend(step.old.backend), ProfilingPart)):
            return step
        points, tries = (step.before, step.after), []
        for number in range(1, PROFILES + 1):
            comparison = self._comparison(points, f"profile {number}", ONCE).model_copy(
                update={"profile": True}
            )
            if not (records := self.ledger.known(comparison)):
                self.watcher.starting(self.line, points, "Profiling")
                records = self.ledger.run(comparison)
                self.watcher.finished([])
            sides = zip((step.old, step.new), records, strict=True)
            old, new = (timed.model_copy(update={"profile": other.profile}) for timed, other in sides)
            if old.profile and new.profile:
                tries.append(attribution.attribute(old, new, step.ratio))
        return replace(step, attribution=attribution.agreed(tries)) if tries else step

    def _comparison(self, points: Sequence[int], purpose: str, measure: Measure) -> Comparison:
        """An archive has one record of a case in each experiment, so each pair is one of its own."""
        line = self.line
        cases = tuple(_outside_its_range(line.cases[point]) for point in points)
        name = f"{line.name}: {' to '.join(line.labels[point] for point in points)}, {purpose}"
        changes = {"experiment": name, "cases": cases, "baseline": cases[0].id, "measure": measure}
        return line.comparison.model_copy(update=changes | {"profile": False, "latency": False})


def _outside_its_range(case: Case) -> Case:
    return case.model_copy(update={"origin": case.origin and case.origin.model_copy(update={"point": None})})
