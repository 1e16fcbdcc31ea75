"""Getting a comparison's cases ready for their workers: refusals, inputs on disk, jobs and servers."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mlbench import backends
from mlbench.cases import Case
from mlbench.kinds import kind
from mlbench.kinds.base import Trial
from mlbench.running.host import machine
from mlbench.running.workers.pool import Pool
from mlbench.running.workers.processes import Server
from mlbench.worker import Job, Unavailable, Unsupported


@dataclass(frozen=True)
class Staged:
    trial: Trial
    job: Job
    # Gives a live server for the job each time, since one may die.
    server: Callable[[], Server]
    cpus: list[int]
    checksums: dict[str, str]
    input_bytes: int


@dataclass
class Stage:
    """Holds one comparison's files in `folder`. Equal arrays are written once, and shared."""

    pool: Pool
    folder: Path
    locate: Callable[[str], Path]
    timeout: float
    _saved: dict[tuple[str, str], dict[str, tuple[str, str, int]]] = field(default_factory=dict)

    def log(self, case: Case) -> Path:
        return self.pool.log(case.id)

    def add(self, case: Case) -> Staged:
        """Raises the Failure that the case ends in, if that is known by now."""
        its_kind, backend = kind(case.definition.kind), backends.backend(case.settings.backend)
        settings, allowed = case.settings, machine.allowed_cpus()
        if reason := backend.refusal(settings) or its_kind.refusal(case.definition, settings, backend):
            raise Unsupported(reason)
        threads = settings.threads or machine.default_threads()
        if threads > len(allowed):
            raise Unavailable(f"threads={threads}, but this process may use only {len(allowed)} CPUs")

        files = self._inputs(case)
        folder = self.folder / case.id
        folder.mkdir()
        trial = Trial(
            case,
            replace(settings, threads=threads),
            folder,
            {name: path for name, (path, _, _) in files.items()},
            self.locate,
            functools.partial(self.pool.isolated, self.log(case), self.timeout),
        )
        job = its_kind.job(trial)
        backend.stage(job)
        plugin = backends.registered()[settings.backend].module
        server = functools.partial(
            self.pool.server,
            settings.backend,
            case.interpreter,
            (*backend.preload(job), plugin, *job.preload, f"mlbench.worker.kinds.{job.kind}"),
            {**backend.environment(job), **its_kind.environment(job, backend)},
            backend.forks,
        )
        # It imports while the other cases are staged.
        server()
        checksums = {name: checksum for name, (_, checksum, _) in files.items()}
        size = sum(size for _, _, size in files.values())
        # Under a container's quota the default is fewer threads than CPUs, but any of them will do.
        return Staged(trial, job, server, allowed[: settings.threads], checksums, size)

    def _inputs(self, case: Case) -> dict[str, tuple[str, str, int]]:
        """The path, checksum and size on the device of each of the case's arrays."""
        dtype = case.settings.dtype
        key = (dtype, case.definition.model_dump_json())
        if key not in self._saved:
            arrays = kind(case.definition.kind).arrays(case.definition, case.settings)
            self._saved[key] = {name: self._save(array, dtype) for name, array in arrays}
        return self._saved[key]

    def _save(self, array: np.ndarray, dtype: str) -> tuple[str, str, int]:
        checksum = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
        path = self.folder / f"{checksum[:32]}_{array.dtype}_{'x'.join(map(str, array.shape))}.npy"
        if not path.exists():
            # Renamed when it is whole, so that no case reads what a full disk has cut short.
            np.save(self.folder / "partial.npy", array, allow_pickle=False)
            (self.folder / "partial.npy").rename(path)
        widened = dtype == "bfloat16" and array.dtype == np.float32
        return str(path), checksum, array.nbytes // 2 if widened else array.nbytes
