"""The servers of one sweep: one per interpreter, set of preloaded modules and environment."""

import contextlib
import functools
import os
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import mlbench
from mlbench.core import backends, scratch
from mlbench.core.origins import Checkout
from mlbench.core.plan import Case
from mlbench.engine.workers import variables
from mlbench.engine.workers.listener import Listener
from mlbench.engine.workers.processes import Deadline, Server, Worker
from mlbench.worker import Job
from mlbench.worker.process.session import Session

# An idle server holds a framework in memory. Beyond this many, the least recently used are closed.
MOST_IDLE_SERVERS = 12
# These kinds share a server, so that calibrating the user's code does not import its framework again.
SHARING = ("graph", "function", "factory", "micro")


class Pool:
    """Closing it ends every process that it started and removes its scratch folder."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        logs.mkdir(exist_ok=True)
        self._stack = contextlib.ExitStack()
        self.scratch = self._stack.enter_context(scratch.folder())
        self.checkouts = self.scratch / "checkouts"
        self.checkouts.mkdir()
        self._listener = Listener(self.scratch)
        self._servers: dict[tuple[Any, ...], Server] = {}
        self._dying: list[Worker] = []
        self.deadline = Deadline()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reap()
        for server in self._servers.values():
            server.close()
        self._listener.close()
        self._stack.close()

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def worker(self, case: Case, job: Job, seconds: float) -> Worker:
        """A fresh process for the job, which may be waited for so many seconds."""
        return Worker(self.server_for(case, job), self.log(case.id), seconds, self.deadline)

    def discard(self, worker: Worker) -> None:
        """Kill it, and leave the waiting to `reap`. Freeing a framework's memory takes as long as a fork."""
        worker.kill()
        self._dying.append(worker)

    def reap(self) -> None:
        """Wait until the discarded workers are gone."""
        while self._dying:
            self._dying.pop().close()

    def server_for(self, case: Case, job: Job) -> Server:
        name, backend = case.settings.backend, backends.backend(case.settings.backend)
        plugin = backends.registered()[name].module
        kinds = SHARING if job.kind in SHARING else (job.kind,)
        prepares = (f"mlbench.kinds.{kind}.prepare" for kind in kinds)
        preload = (*backend.preload(job), plugin, *job.preload, *prepares)
        environment = variables.for_workers(job)
        return self.server(name, case.interpreter, preload, environment, backend.forks, case.checkout)

    def server(
        self,
        name: str,
        python: str | None = None,
        preload: Sequence[str] = (),
        environment: Mapping[str, str] = {},
        forks: bool = True,
        checkout: Checkout | None = None,
    ) -> Server:
        """A server that may still be importing. One that failed to start is remembered, not tried again."""
        fork = forks and can_fork()
        built = dict.fromkeys(checkout.modules, checkout.package) if checkout else {}
        key = (name, python, tuple(preload), tuple(sorted(environment.items())), fork, *built.items())
        server = self._servers.pop(key, None)
        if server is None or not (server.alive or server.failure):
            packages, path = built | own_packages(), list(set(built.values()))
            orders = {"packages": packages, "path": path, "preload": list(preload), "fork": fork}
            # CUDA numbers GPUs by speed unless told to agree with NVML, which energy and locks go by.
            whole = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", **os.environ, **variables.NO_TELEMETRY, **environment}
            server = Server(python or sys.executable, orders, whole, self._listener, self.log(name))
        self._servers[key] = server
        return server

    @property
    def is_crowded(self) -> bool:
        """Whether `prune` would close a server."""
        return len(self._servers) > MOST_IDLE_SERVERS

    def scratch_bytes(self) -> int:
        """Of the comparisons' own files."""
        folders = (folder for folder in self.scratch.iterdir() if folder != self.checkouts)
        return sum(path.lstat().st_size for folder in folders for path in folder.rglob("*"))

    def prune(self) -> None:
        """Call it while no worker is running."""
        self.reap()
        for key in list(self._servers)[:-MOST_IDLE_SERVERS]:
            self._servers.pop(key).close()

    def isolated(
        self,
        log: Path,
        timeout: float,
        function: str,
        payload: Any,
        preload: Sequence[str] = (),
        environment: Mapping[str, str] = {},
    ) -> Any:
        """Call "module:function" in a worker of this interpreter. Raises Failure."""
        worker = Worker(self.server("reference", None, preload, environment), log, timeout, self.deadline)
        try:
            return worker.ask(Session.call, function, payload)
        finally:
            worker.close()


def can_fork() -> bool:
    """macOS has fork, but its system libraries do not survive it."""
    return sys.platform == "linux" and os.environ.get("MLBENCH_START") != "spawn"


@functools.cache
def own_packages() -> dict[str, str]:
    """The folder that holds each package of mlbench and of its plugins."""
    packages = {"mlbench": Path(mlbench.__file__).parent, **backends.packages()}
    folders = {name: str(path.parent) for name, path in packages.items()}
    # Plugins share code through packages such as mlbench_onnx, which have no entry point.
    for folder in set(folders.values()):
        shared = (module.name for module in pkgutil.iter_modules([folder]))
        folders |= {name: folder for name in shared if name.startswith("mlbench_") and name not in folders}
    return folders
