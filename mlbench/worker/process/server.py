"""A server imports a framework once and starts a fresh worker for each replicate.

It never runs the framework, since a process with live thread pools cannot be forked. When the controller
goes, however it goes, the server ends its workers: a suspended one cannot notice by itself.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import time
import traceback
from typing import Any, NoReturn

from mlbench.worker import errors, system
from mlbench.worker.process import orphans, session
from mlbench.worker.process.channel import Channel


def main(orders: dict[str, Any]) -> None:
    system.die_with(orders["parent"])
    faulthandler.enable()
    channel = Channel.connect(orders["address"], orders["token"])
    if orders["role"] == "worker":
        gc.enable()
        _work(channel, orders["preload"])
    # Without fork each worker imports for itself, but a missing framework is still found out here, once.
    gc.disable()
    channel.send(_import(orders["preload"]))
    # Collections would only slow the import, and in a worker they would copy the pages that it shares.
    gc.freeze()
    gc.enable()
    # Otherwise every worker would tidy the blocks that the import has freed.
    system.trim()
    Server(channel, orders).serve()


def _import(modules: list[str]) -> dict[str, Any]:
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            traceback.print_exc()
            problem = f"{module} does not import ({errors.summary(error)})"
            return {"module": module, "problem": problem, "versions": session.versions(modules)}
    return {}


def _work(channel: Channel, preload: list[str]) -> NoReturn:
    try:
        system.volunteer_for_oom()
        system.adopt_orphans()
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(line_buffering=True, errors="backslashreplace")
        for module in preload:
            importlib.import_module(module)
        session.serve(channel)
    except ConnectionError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


class Server:
    def __init__(self, channel: Channel, orders: dict[str, Any]) -> None:
        self.channel = channel
        self.orders = orders
        # Spawned workers have a Popen, forked ones only their id.
        self.workers: dict[int, subprocess.Popen[bytes] | None] = {}
        # Processes that the import started may serve every worker.
        self.helpers = orphans.children()

    def serve(self) -> NoReturn:
        system.adopt_orphans()
        signal.signal(signal.SIGTERM, lambda *_: self.leave())
        system.die_with(self.orders["parent"], "SIGTERM")
        try:
            while True:
                request = self.channel.receive()
                self.channel.send({"answer": getattr(self, request.pop("do"))(**request)})
        except ConnectionError:
            pass
        except BaseException:
            traceback.print_exc()
        self.leave()

    def leave(self) -> NoReturn:
        for pid in self.workers:
            system.kill_group(pid)
        # Not Popen.wait: this may run as a signal handler inside that call, and would deadlock on its lock.
        for pid in self.workers:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
        orphans.end()
        os._exit(0)

    def start(self, token: str, log: str) -> int:
        with open(log, "ab") as output:
            if self.orders["fork"]:
                return self._fork(token, output.fileno())
            orders = {**self.orders, "role": "worker", "token": token, "parent": os.getpid()}
            child = launch(sys.executable, orders, output)
        self.workers[child.pid] = child
        return child.pid

    def stop(self, pid: int, grace: float) -> int | None:
        """End a worker and all that it started. Returns its exit code if it exits within `grace` seconds."""
        deadline = time.monotonic() + grace
        code = self._exit_code(pid)
        while code is None and time.monotonic() < deadline:
            time.sleep(0.01)
            code = self._exit_code(pid)
        system.kill_group(pid)
        if code is None:
            self._exit_code(pid, block=True)
        del self.workers[pid]
        orphans.end(spared={*self.workers, *self.helpers})
        return code

    def _exit_code(self, pid: int, block: bool = False) -> int | None:
        child = self.workers[pid]
        if child is not None:
            return child.wait() if block else child.poll()
        ended, status = os.waitpid(pid, 0 if block else os.WNOHANG)
        if not ended:
            return None
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def _fork(self, token: str, output: int) -> int:
        parent = os.getpid()
        sys.stdout.flush()
        sys.stderr.flush()
        pid = os.fork()
        if pid:
            self.workers[pid] = None
            return pid
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            system.die_with(parent)
            # In a session of its own, a suspended worker is not woken by the shell's `fg`.
            os.setsid()
            os.dup2(output, 1)
            os.dup2(output, 2)
            self.channel.close()
            _work(Channel.connect(self.orders["address"], token), [])
        finally:
            os._exit(1)


def launch(
    python: str, orders: dict[str, Any], output: Any, environment: dict[str, str] | None = None
) -> subprocess.Popen[bytes]:
    """Start `boot` in a new interpreter and a session of its own."""
    child = subprocess.Popen(
        [python, os.path.join(os.path.dirname(__file__), "boot.py")],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        env=environment,
        start_new_session=True,
    )
    assert child.stdin is not None
    try:
        with child.stdin:
            child.stdin.write(json.dumps(orders).encode() + b"\n")
    except BrokenPipeError:
        # It has exited already. The caller notices when it never connects.
        pass
    return child
