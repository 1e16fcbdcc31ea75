"""Getting a comparison's cases ready for their workers: refusals, inputs on disk, jobs and servers."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mlbench.core import backends
from mlbench.core.plan import Case
from mlbench.core.workspace import SavedArray, Workspace
from mlbench.engine.host import environment, machine
from mlbench.engine.run import Run
from mlbench.engine.side_jobs import SideJobs
from mlbench.engine.workers import variables
from mlbench.engine.workers.pool import Pool
from mlbench.kinds.registry import kind_of
from mlbench.planning import support
from mlbench.worker import Unavailable, Unsupported


@dataclass
class Stage:
    """Holds one comparison's files in `folder`. Equal arrays are written once, and shared."""

    folder: Path
    pool: Pool
    timeout: float
    locate: Callable[[str], Path]
    compares_interpreters: bool = False
    _saved: dict[tuple[str, str], dict[str, SavedArray]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._side_jobs = SideJobs(self.pool, self.folder, self.timeout)

    def workspace(self, case: Case) -> Workspace:
        """Without its inputs."""
        settings = replace(case.settings, threads=case.settings.threads or machine.default_threads())
        folder = self.folder / case.id
        folder.mkdir(exist_ok=True)
        return Workspace(
            settings,
            case.interpreter,
            folder,
            {},
            self.locate,
            functools.partial(self.pool.isolated, self.pool.log(case.id), self.timeout),
            self.compares_interpreters,
            functools.partial(self._side_jobs.apply, case),
            environment.hardware("cpu"),
            case.checkout,
        )

    def add(self, run: Run) -> None:
        """Give it its workspace and its job. Raises the Failure that it ends in, if that is known by now."""
        case, cpus = run.case, len(machine.allowed_cpus())
        if reason := support.refusal(case.definition, case.settings):
            raise Unsupported(reason)
        threads = case.settings.threads or machine.default_threads()
        if threads > cpus:
            raise Unavailable(
                f"threads={threads}, but this process may use only {cpus} CPUs; use threads={cpus} or fewer"
            )
        workspace = replace(self.workspace(case), arrays=self._inputs(case))
        job = kind_of(case.definition).job(case.definition, workspace)
        if note := variables.overruled(job):
            run.notes["env_set"] = note
        run.notes |= workspace.findings.notes
        backends.backend(case.settings.backend).stage(job)
        # It imports while the other cases are staged.
        run.pool.server_for(case, job)
        run.workspace, run.job = workspace, job

    def _inputs(self, case: Case) -> dict[str, SavedArray]:
        dtype = case.settings.dtype
        key = (dtype, case.definition.model_dump_json())
        if key not in self._saved:
            arrays = kind_of(case.definition).arrays(case.definition, case.settings)
            self._saved[key] = {name: self._save(array, dtype) for name, array in arrays}
        return self._saved[key]

    def _save(self, array: np.ndarray, dtype: str) -> SavedArray:
        checksum = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).data).hexdigest()
        path = self.folder / f"{checksum[:32]}_{array.dtype}_{'x'.join(map(str, array.shape))}.npy"
        if not path.exists():
            # Renamed when it is whole, so that no case reads what a full disk has cut short.
            np.save(self.folder / "partial.npy", array, allow_pickle=False)
            (self.folder / "partial.npy").rename(path)
        widened = dtype == "bfloat16" and array.dtype == np.float32
        return SavedArray(str(path), checksum, array.nbytes // 2 if widened else array.nbytes)
