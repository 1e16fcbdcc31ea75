"""Running one comparison from its plan to its records."""

import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mlbench.cases import Case, Comparison
from mlbench.kinds import kind
from mlbench.results.records import Profile, Record
from mlbench.results.writing import PROFILES, REPORTS
from mlbench.running.comparison.contender import Contender
from mlbench.running.comparison.recording import records
from mlbench.running.comparison.replicates import Crowded, Replicates
from mlbench.running.comparison.staging import Stage
from mlbench.running.comparison.yardsticks import Yardsticks
from mlbench.running.workers.pool import Pool
from mlbench.worker.outcomes import Failure, OutOfMemory, Unsupported


@dataclass
class Runner:
    pool: Pool
    locate: Callable[[str], Path] = Path
    _yardsticks: Yardsticks = field(init=False)

    def __post_init__(self) -> None:
        self._yardsticks = Yardsticks(self.run_bare)

    def run(
        self, comparison: Comparison, progress: Callable[[float], None] = lambda share: None
    ) -> list[Record]:
        with self._measured(comparison, progress) as replicates:
            for contender in replicates.contenders:
                self._yardsticks.apply(contender, comparison)
                if comparison.profile and contender.failure is None:
                    self._profile(contender)
                self._keep_reports(contender)
            return records(replicates)

    def run_bare(self, comparison: Comparison) -> list[Record]:
        """The same without yardsticks."""
        with self._measured(comparison, lambda share: None) as replicates:
            return records(replicates)

    def _profile(self, contender: Contender) -> None:
        """In a process of its own, after the timing. A profiler that fails costs the profile and no more."""
        name = f"{PROFILES}/{contender.case.id}.json"
        trace = self.pool.logs.parent / name
        trace.parent.mkdir(exist_ok=True)
        try:
            worker = contender.start()
            worker.answer()
            contender.facts["profile"] = Profile(trace=name, **worker.ask("profile", trace=str(trace)))
        except Failure as failure:
            contender.notes["profile"] = f"there is no profile: {failure}"
        finally:
            contender.close()

    def _keep_reports(self, contender: Contender) -> None:
        if contender.staged and (made := contender.staged.trial.folder / "keep").is_dir():
            name = f"{REPORTS}/{contender.case.id}"
            shutil.copytree(made, self.pool.logs.parent / name, dirs_exist_ok=True)
            contender.facts.setdefault("details", {})["reports"] = name

    @contextmanager
    def _measured(self, comparison: Comparison, progress: Callable[[float], None]) -> Iterator[Replicates]:
        """The finished replicates, while their files still exist."""
        self.pool.prune()
        folder = Path(tempfile.mkdtemp(dir=self.pool.scratch))
        interleaved = sliced = not any(kind(case.definition.kind).whole_run for case in comparison.cases)
        settled: dict[str, Failure] = {}
        try:
            while True:
                replicates = Replicates(
                    comparison, self._staged(comparison, folder, settled), interleaved, progress
                )
                try:
                    replicates.run()
                    break
                except Crowded:
                    # If one of them does not fit even by itself, the rest may well fit together.
                    lost = self._lost_anyway(replicates, settled)
                    interleaved = any(isinstance(failure, OutOfMemory) for failure in lost.values())
                    settled |= lost
                    shutil.rmtree(folder)
                    folder.mkdir()
            if sliced and not interleaved:
                for contender in replicates.contenders:
                    contender.notes["alternated"] = (
                        "the contenders did not fit in memory together, so whole processes alternated"
                    )
            yield replicates
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            for log in (self.pool.log(case.id) for case in comparison.cases):
                if log.exists() and not log.stat().st_size:
                    log.unlink()

    def _lost_anyway(self, replicates: Replicates, known: Collection[str]) -> dict[str, Failure]:
        """The new failures that are not due to the other contenders' memory."""

        def fails_alone(case: Case) -> bool:
            once = replicates.comparison.measure.model_copy(update={"processes": 1, "precision": None})
            alone = replicates.comparison.model_copy(update={"cases": (case,), "measure": once})
            return self.run_bare(alone)[0].status == OutOfMemory.status

        return {
            c.case.id: c.failure
            for c in replicates.contenders
            if c.failure
            and c.case.id not in known
            and (not isinstance(c.failure, OutOfMemory) or fails_alone(c.case))
        }

    def _staged(self, comparison: Comparison, folder: Path, settled: dict[str, Failure]) -> list[Contender]:
        stage = Stage(self.pool, folder, self.locate, comparison.timeout)
        contenders = []
        for case in comparison.cases:
            contender = Contender(case, stage.log(case), comparison.timeout, failure=settled.get(case.id))
            contenders.append(contender)
            if contender.failure is None:
                with contender.attempt():
                    if comparison.steps and contender.whole_run:
                        raise Unsupported(
                            "it is timed as one whole run, which has no `steps`; leave that out"
                        )
                    contender.staged = stage.add(case)
        return contenders
