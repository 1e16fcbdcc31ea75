"""Running comparisons, from their plans to their records."""

import copy
import functools
import itertools
import shutil
import tempfile
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mlbench.core.plan import Case, Comparison
from mlbench.engine import artifacts, fetching, provenance
from mlbench.engine.calibration import Calibration
from mlbench.engine.checks import check
from mlbench.engine.host import locks
from mlbench.engine.provisioning import Provisioner
from mlbench.engine.racing import Race
from mlbench.engine.recording import records
from mlbench.engine.replicates import DoNotFit, Replicates, StopRule
from mlbench.engine.run import Run, live
from mlbench.engine.staging import Stage
from mlbench.engine.workers import logs
from mlbench.engine.workers.pool import Pool
from mlbench.kinds.registry import kind_of
from mlbench.planning import ids
from mlbench.results.records import Profile, Record
from mlbench.results.statistics import loading_scipy
from mlbench.results.writing import PROFILES, REPORTS
from mlbench.worker import Failure, OutOfMemory, Unsupported
from mlbench.worker.process.session import Session


class Engine:
    """It keeps its imported frameworks and its calibrations from one comparison to the next.

    Profiles and reports go beside the pool's logs. `locate` finds the files that definitions name.
    `announce` is told of downloads and builds before they start.
    """

    def __init__(
        self,
        pool: Pool,
        locate: Callable[[str], Path] = Path,
        announce: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.pool, self.locate = pool, locate
        self.provisioner = Provisioner(pool, locate, announce)
        self._calibration = Calibration(self._records)

    def run(
        self,
        comparison: Comparison,
        waiting: Callable[[str], None] = lambda _: None,
        calibrate: bool = True,
        stop: StopRule | None = None,
    ) -> list[Record]:
        """Check and time it. `waiting` is told if another mlbench process has the CPUs or the GPU."""
        with locks.holding(locks.needs(comparison), waiting):
            return self._records(comparison, calibrate, stop)

    def steps(
        self,
        comparison: Comparison,
        calibrate: bool = True,
        stop: StopRule | None = None,
        race: Race | None = None,
    ) -> Generator[float, None, list[Record]]:
        """`run` without the locks, one process of each contender at a time. It yields the share that is done.

        Other comparisons may run while it waits.
        """
        interleaved = sliced = not any(kind_of(case.definition).whole_run for case in comparison.cases)
        series = {case.id: ids.series(comparison.benchmark, case) for case in comparison.cases}
        comparison, failed = self.fetched(comparison)
        if race:
            comparison = comparison.model_copy(update={"cases": tuple(race.entrants(comparison.cases))})
        printed = {case.id: logs.written(self.pool.log(case.id)) for case in comparison.cases}
        while True:
            with self.staged(comparison, failed, builds_later=bool(race and race.is_screening)) as runs:
                replicates = Replicates(comparison, runs, interleaved, stop, race)
                try:
                    for share in replicates.run():
                        if race:
                            going = race.going_on(_so_far(replicates, series))
                            for run in runs:
                                run.retired |= run.case.id not in going
                        yield share
                except DoNotFit:
                    # If one of them does not fit even by itself, the rest may well fit together.
                    lost = self._failing_alone(replicates, failed)
                    interleaved = any(isinstance(failure, OutOfMemory) for failure in lost.values())
                    failed |= lost
                    continue
                self.pool.reap()
                artifacts.drop_damaged(runs)
                for run in runs:
                    with run.attempt():
                        provenance.verify(run)
                    if sliced and not interleaved:
                        run.notes["alternated"] = (
                            "the contenders did not fit in memory together, so they ran one after another "
                            "instead of taking short turns. Noise affects such ratios more"
                        )
                    if note := logs.note(logs.written(run.log) - printed[run.case.id]):
                        run.notes["log"] = note
                    if calibrate:
                        self._calibration.apply(run, comparison)
                    if comparison.profile and run.failure is None:
                        self._profile(run)
                    self._keep_reports(run)
                    artifacts.conclude(run, self.pool.logs.parent if comparison.keep_exports else None)
                return records(replicates, series)

    @contextmanager
    def checked(self, comparison: Comparison) -> Iterator[list[Run]]:
        """Its runs after one call each, with their verdicts. Nothing is timed."""
        comparison, failed = self.fetched(comparison)
        with self.staged(comparison, failed) as runs:
            for run in live(runs):
                with run.attempt():
                    run.begin()()
                run.close()
            check(runs, comparison.standard)
            yield runs

    @contextmanager
    def staged(
        self, comparison: Comparison, failed: Mapping[str, Failure] = {}, builds_later: bool = False
    ) -> Iterator[list[Run]]:
        """Its runs, ready for their first workers. Their files last as long as the block."""
        self.pool.prune()
        runs = [Run(case, self.pool, comparison.timeout, failed.get(case.id)) for case in comparison.cases]
        with self._stage(comparison) as stage:
            for run in live(runs):
                with loading_scipy(), run.attempt():
                    if comparison.steps and run.whole_run:
                        raise Unsupported(
                            "this benchmark is timed as one whole run, so `steps` does not apply; leave it "
                            "unset"
                        )
                    if builds_later and _may_build(run.case):
                        run.stage = functools.partial(stage.add, run)
                    else:
                        stage.add(run)
            yield runs

    @contextmanager
    def _stage(self, comparison: Comparison) -> Iterator[Stage]:
        several = len({case.interpreter for case in comparison.cases}) > 1
        several |= any(case.environment for case in comparison.cases)
        folder = Path(tempfile.mkdtemp(dir=self.pool.scratch))
        try:
            yield Stage(folder, self.pool, comparison.timeout, self.locate, several)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            for log in (self.pool.log(case.id) for case in comparison.cases):
                if log.exists() and not log.stat().st_size:
                    log.unlink()

    def fetched(self, comparison: Comparison) -> tuple[Comparison, dict[str, Failure]]:
        """The arguments of `staged`: see `Provisioner.provisioned` and `fetching.fetched`."""
        comparison, failed = self.provisioner.provisioned(comparison)
        if not fetching.is_needed(comparison):
            return comparison, failed
        with self._stage(comparison) as stage:
            comparison, lacking = fetching.fetched(comparison, stage)
        return comparison, lacking | failed

    def _records(
        self, comparison: Comparison, calibrate: bool = False, stop: StopRule | None = None
    ) -> list[Record]:
        steps = self.steps(comparison, calibrate, stop)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return end.value

    def _failing_alone(self, replicates: Replicates, known: Collection[str]) -> dict[str, Failure]:
        """The new failures that are not due to the other contenders' memory."""

        def fails_alone(case: Case) -> bool:
            once = replace(replicates.comparison.measure, processes=1, precision=None)
            alone = replicates.comparison.model_copy(
                update={"cases": (case,), "measure": once, "profile": False, "latency": False}
            )
            return self._records(alone)[0].status == OutOfMemory.status

        return {
            run.case.id: run.failure
            for run in replicates.runs
            if run.failure
            and run.case.id not in known
            and (not isinstance(run.failure, OutOfMemory) or fails_alone(run.case))
        }

    def _profile(self, run: Run) -> None:
        """In a process of its own, after the timing. If the profiler fails, the case keeps its time."""
        # An archive may hold several runs of one case.
        names = (
            f"{PROFILES}/{run.case.id}{f'-{count}' if count > 1 else ''}.json" for count in itertools.count(1)
        )
        name = next(name for name in names if not (self.pool.logs.parent / name).exists())
        trace = self.pool.logs.parent / name
        trace.parent.mkdir(exist_ok=True)
        try:
            worker, started = run.start()
            started()
            run.profile = Profile(trace=name, **vars(worker.ask(Session.profile, str(trace))))
        except Failure as failure:
            run.notes["profile"] = f"there is no profile: {failure}"
        finally:
            run.close()

    def _keep_reports(self, run: Run) -> None:
        if run.workspace and (made := run.workspace.folder / "keep").is_dir():
            run.details["reports"] = f"{REPORTS}/{run.case.id}"
            shutil.copytree(made, self.pool.logs.parent / run.details["reports"], dirs_exist_ok=True)


def _may_build(case: Case) -> bool:
    kind = kind_of(case.definition)
    return kind.fetches or kind.needs_source(case.definition, case.settings)


def _so_far(replicates: Replicates, series: Mapping[str, str]) -> list[Record]:
    """From copies of the runs, since a record's notes may not hold once more processes have run."""
    so_far = copy.copy(replicates)
    so_far.runs = [replace(run, notes=dict(run.notes), details=dict(run.details)) for run in replicates.runs]
    for run in so_far.runs:
        with run.attempt():
            provenance.verify(run)
    return records(so_far, series)
