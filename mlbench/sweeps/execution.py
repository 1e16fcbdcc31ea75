"""Running a sweep: its comparisons, each saved as soon as it ends."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from mlbench.config.sweep import Sweep
from mlbench.core.plan import Case, Comparison, Plan
from mlbench.engine.engine import Engine
from mlbench.engine.host import environment, machine
from mlbench.engine.spreading import run_spread
from mlbench.engine.workers.pool import Pool
from mlbench.errors import ConfigError, MlbenchError
from mlbench.kinds import common
from mlbench.results import user_files, writing
from mlbench.results.archive import load
from mlbench.results.records import Record

# Each has a process of its own, and they are all alive at once.
MOST_POINTS = 100


class Watcher:
    """Receives a sweep's progress. It is never called while something is being timed."""

    def waiting(self, message: str) -> None:
        """Another mlbench process has the CPUs or the GPU. The message says which, and for how long."""

    def building(self, text: str) -> None:
        """A download or a build is about to start."""

    def progress(self, comparison: Comparison, share: float) -> None:
        """This share of the comparison is done."""

    def finished(self, records: list[Record]) -> None:
        """These are now in the archive."""

    def lost(self, reason: str) -> None:
        """A launcher's job has failed, and its cases are missing."""


@dataclass(frozen=True)
class Assignment:
    """Comparisons to run into an existing archive, each with the number of its attempt."""

    archive: Path
    comparisons: Sequence[tuple[Comparison, int]]
    locate: user_files.Locator
    # For each sort of device, the models that the archive's times so far come from.
    hardware: Mapping[str, Collection[str]] = field(default_factory=dict)
    # The number of threads that `threads=null` meant for those times.
    threads: Collection[int] = ()


def begin(sweep: Sweep, command: Sequence[str]) -> Assignment:
    """Make the sweep's archive, with all but the records."""
    for point in filter(None, (case.point for case in sweep.plan.cases)):
        if point.index >= MOST_POINTS:
            raise ConfigError(
                f"{point.key}: a sweep runs all the releases or commits of a range together, "
                f"and so takes up to {MOST_POINTS}. "
                "Take a shorter range, or search this one with `mlbench bisect`"
            )
    return create(sweep, command)


def create(sweep: Sweep, command: Sequence[str]) -> Assignment:
    files: dict[str, bool] = {str(source): False for source in sweep.sources}
    standards = filter(None, (comparison.standard for comparison in sweep.plan.comparisons))
    for definition in (*(case.definition for case in sweep.plan.cases), *standards):
        files |= common.files(definition)
    folder = writing.create(sweep.out, sweep.plan, describe(sweep.plan, command), files)
    for name, text in sweep.configs.items():
        writing.add_config(folder, name, text)
    locate = user_files.locator(load(folder), prefer_originals=True)
    return Assignment(folder, [(comparison, 1) for comparison in sweep.plan.comparisons], locate)


def describe(planned: Plan, command: Sequence[str]) -> dict[str, object]:
    interpreters = {str(case.settings.python): case.interpreter for case in planned.cases if case.interpreter}
    return environment.describe(command, interpreters)


def execute(assignment: Assignment, watcher: Watcher) -> None:
    """Run the comparisons here, in this process's own workers."""
    comparisons = [comparison for comparison, _ in assignment.comparisons]
    refuse_other_hardware(assignment, [case for comparison in comparisons for case in comparison.cases])
    with writing.errors(assignment.archive), Pool(assignment.archive / writing.LOGS) as pool:
        engine = Engine(pool, assignment.locate, watcher.building)
        engine.provisioner.foresee(comparisons)
        with closing(run_spread(engine, comparisons, watcher.progress, watcher.waiting)) as ended:
            for records, (_, attempt) in zip(ended, assignment.comparisons, strict=True):
                _save(assignment, [each.model_copy(update={"attempt": attempt}) for each in records], watcher)


def _save(assignment: Assignment, records: list[Record], watcher: Watcher) -> None:
    refuse_changed_files(assignment)
    writing.append(assignment.archive, records)
    watcher.finished(records)


def refuse_changed_files(assignment: Assignment) -> None:
    """Every process reads the user's files anew, and only the first was checked."""
    if changed := assignment.locate.changed():
        raise MlbenchError(
            f"{changed[0]} changed during the sweep, so its unfinished comparisons are left out. Finish "
            f"from the archive's copy with: mlbench resume {shlex.quote(str(assignment.archive))}"
        )


def refuse_other_hardware(assignment: Assignment, cases: Sequence[Case]) -> None:
    if assignment.threads and machine.default_threads() not in assignment.threads:
        raise ConfigError(
            f"{assignment.archive} was timed on {max(assignment.threads)} CPUs, and this process may use "
            f"{machine.default_threads()}. Finish it on as many, or use: mlbench replay {assignment.archive}"
        )
    for device in {case.settings.device for case in cases}:
        here, earlier = environment.hardware(device), assignment.hardware.get(device.partition(":")[0])
        if earlier and here not in earlier:
            raise ConfigError(
                f"{assignment.archive} was timed on {' and '.join(sorted(earlier))}, and this is {here}. "
                f"Finish it on the same model, or use: mlbench replay {assignment.archive}"
            )
