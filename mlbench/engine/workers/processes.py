"""The controller's handles on a server and on a worker. Any fault of theirs becomes a Failure."""

import contextlib
import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import psutil

from mlbench.engine.workers import logs
from mlbench.engine.workers.listener import Listener
from mlbench.results.tuning import NOT_TRIED
from mlbench.worker import system
from mlbench.worker.outcomes import BY_STATUS, Crash, Failure, OutOfMemory, Timeout, Unavailable
from mlbench.worker.process.channel import Channel
from mlbench.worker.process.server import launch
from mlbench.worker.process.session import Session

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

# Importing from a cold network file system can take minutes; it does not count towards `timeout`.
IMPORT_SECONDS = 600.0
# How long a worker whose channel has closed may take to end, as when it writes a core dump.
DYING_SECONDS = 5.0
# A child of the worker may keep its channel open after it has died, so a long wait checks on it this often.
POLL_SECONDS = 5.0


class ImportFailed(Unavailable):
    def __init__(self, module: str, problem: str, versions: dict[str, str]) -> None:
        super().__init__(problem)
        self.module, self.versions = module, versions


class Deadline:
    """A time on the monotonic clock after which no worker is started or waited for."""

    def __init__(self) -> None:
        self.end = math.inf

    @property
    def seconds_left(self) -> float:
        return self.end - time.monotonic()

    def check(self) -> None:
        if self.seconds_left <= 0:
            raise Timeout(NOT_TRIED)

    @contextlib.contextmanager
    def at(self, end: float) -> Iterator[None]:
        before, self.end = self.end, end
        try:
            yield
        finally:
            self.end = before


class Server:
    """Starts importing at once; `ready` waits for it."""

    def __init__(
        self, python: str, orders: dict[str, Any], environment: dict[str, str], listener: Listener, log: Path
    ) -> None:
        self.listener, self.log = listener, log
        self.failure: Failure | None = None
        self._imported = False
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: Channel | None = None
        token = listener.token()
        orders = {
            **orders,
            "role": "server",
            "address": listener.address,
            "token": token,
            "parent": os.getpid(),
        }
        with open(log, "ab") as output:
            try:
                self._process = launch(python, orders, output, environment)
            except OSError as error:
                self.failure = Unavailable(f"{python} cannot be started ({error.strerror}); check `python=`")
                return
        self._channel = listener.accept(token, lambda: self.alive)
        if self._channel is None:
            self.failure = Unavailable(
                f"{python} cannot run a worker ({logs.last_line(log)}). It must be Python 3.8 or later, "
                f"with NumPy: {python} -m pip install numpy"
            )

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def ready(self) -> None:
        if self._channel and not self._imported:
            self._imported = True
            try:
                if problem := self._channel.receive(IMPORT_SECONDS):
                    self.failure = ImportFailed(**problem)
            except TimeoutError:
                self.failure = Timeout(
                    f"the framework did not import within {IMPORT_SECONDS:.0f} s; see logs/{self.log.name} "
                    "in the archive"
                )
            except ConnectionError:
                self.failure = Crash(
                    f"importing the framework crashed; see logs/{self.log.name} in the archive"
                )
            if self.failure:
                self.close()
        if self.failure:
            raise self.failure.with_traceback(None)

    def ask(self, do: str, **request: Any) -> Any:
        assert self._channel is not None
        try:
            self._channel.send({"do": do, **request})
            return self._channel.receive(IMPORT_SECONDS)["answer"]
        except OSError as error:
            self.close()
            raise Crash(
                f"the process that starts this backend's workers has died; see logs/{self.log.name} in the "
                "archive"
            ) from error

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        if self._process and self.alive:
            # On SIGTERM it ends its workers. One that is still importing has none, and simply dies.
            if hasattr(os, "killpg") or not self._imported:
                self._process.terminate()
            try:
                self._process.wait(DYING_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
        logs.cut(self.log)


class Worker:
    """A fresh process. `seconds_left` is how long it may be waited for in all. Time suspended is free."""

    def __init__(
        self, server: Server, log: Path, seconds_left: float, deadline: Deadline | None = None
    ) -> None:
        self.server, self.log, self.seconds_left = server, log, seconds_left
        self._ended, self._deadline = False, deadline or Deadline()
        server.ready()
        self._deadline.check()
        token = server.listener.token()
        self.pid: int = server.ask("start", token=token, log=str(log))
        channel = server.listener.accept(token, self._alive)
        if channel is None:
            raise self._cause_of_exit()
        self._channel = channel

    def ask(
        self,
        method: Callable[Concatenate[Session, Arguments], Answer],
        /,
        *args: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Answer:
        """Call a method of the worker's Session."""
        return self.send(method, *args, **keywords)()

    def send(
        self,
        method: Callable[Concatenate[Session, Arguments], Answer],
        /,
        *args: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Callable[[], Answer]:
        """The same without waiting. Returns what waits for the answer; answers come in order."""
        try:
            self._channel.send({"do": method.__name__, "args": args, "keywords": keywords})
        except ConnectionError:
            raise self._cause_of_exit() from None
        return self._answer

    def _answer(self) -> Any:
        while True:
            start = time.monotonic()
            try:
                reply = self._channel.receive(
                    min(self.seconds_left, self._deadline.seconds_left, POLL_SECONDS)
                )
                break
            except ConnectionError:
                raise self._cause_of_exit() from None
            except TimeoutError:
                if not self._alive():
                    raise self._cause_of_exit() from None
                if self._deadline.seconds_left <= 0:
                    self.close()
                    raise Timeout(NOT_TRIED) from None
                if self.seconds_left <= POLL_SECONDS:
                    self.close()
                    raise Timeout(
                        "it ran out of time: it hung, or is too slow for `timeout`. Raise `timeout` (in "
                        "seconds), or use smaller inputs"
                    ) from None
            finally:
                # A controller stopped with Ctrl-Z must not charge that time to the worker.
                self.seconds_left -= min(time.monotonic() - start, POLL_SECONDS)
                logs.cut(self.log, logs.MOST_BYTES_WHILE_RUNNING)
        if "answer" not in reply:
            raise BY_STATUS[reply["status"]](reply["reason"])
        return reply["answer"]

    @property
    def ended(self) -> bool:
        return self._ended

    def suspend(self) -> None:
        self._signal("SIGSTOP", psutil.Process.suspend)

    def resume(self) -> None:
        self._signal("SIGCONT", psutil.Process.resume)

    def kill(self) -> None:
        """Signal it without waiting, so that several can exit in parallel. `close` waits."""
        if not self._ended:
            system.kill_group(self.pid)

    def close(self, grace: float = 0.0) -> int | None:
        """End it and wait until it is gone. Returns its exit code if it ended by itself."""
        if self._ended:
            return None
        try:
            return self.server.ask("stop", pid=self.pid, grace=grace)
        except Crash:
            self.kill()
            return None
        finally:
            self._ended = True
            if hasattr(self, "_channel"):
                self._channel.close()
            logs.cut(self.log)

    def _signal(self, name: str, portably: Any) -> None:
        # A worker that has died shows as such at the next request.
        with contextlib.suppress(ProcessLookupError, PermissionError, psutil.NoSuchProcess):
            if hasattr(os, "killpg"):
                os.killpg(self.pid, getattr(signal, name))
            else:
                portably(psutil.Process(self.pid))

    def _alive(self) -> bool:
        try:
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def _cause_of_exit(self) -> Failure:
        code = self.close(DYING_SECONDS)
        see = f"see logs/{self.log.name} in the archive"
        if code is None:
            return Crash(f"the worker process stopped answering; {see}")
        if code >= 0:
            return Crash(f"the worker process exited with status {code}; {see}")
        if code == -signal.SIGKILL:
            return OutOfMemory(
                "the worker process was killed, most likely because memory ran out; use smaller shapes or "
                "a smaller batch_size"
            )
        return Crash(f"the worker process died of signal {-code} ({signal.strsignal(-code)}); {see}")
