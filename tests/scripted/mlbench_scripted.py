"""A backend for testing the orchestrator. It plugs in as a third party's would; `tag` says how it behaves.

Its clock is simulated: a call takes 1 ms, or what a tag such as `ms3` says.
"""

import importlib
import json
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np

from mlbench.worker import Backend, Program, Runtime


def tell(**event):
    """Append to the file that the test watches."""
    if "SCRIPTED_EVENTS" in os.environ:
        with open(os.environ["SCRIPTED_EVENTS"], "a") as file:
            file.write(json.dumps({"pid": os.getpid(), "server": os.getppid(), **event}) + "\n")


def state(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0]
    except OSError:
        return None


def settled_state(pid):
    """On a busy machine, a process that was told to stop may wait a while for the CPU to do so."""
    for _ in range(200):
        if (found := state(pid)) != "R":
            break
        time.sleep(0.001)
    return found


def earlier_workers():
    with open(os.environ["SCRIPTED_EVENTS"]) as file:
        return {json.loads(line)["pid"] for line in file} - {os.getpid()}


def daemon():
    """A process in a session of its own, whose parent has exited."""
    command = "sleep 600 >/dev/null & echo $!"
    return int(subprocess.run(command, shell=True, start_new_session=True, stdout=subprocess.PIPE).stdout)


class ScriptedRuntime(Runtime):
    operators = {"relu": lambda node: lambda x: np.maximum(x, 0)}

    def __init__(self, backend, job):
        super().__init__(backend, job)
        self.script = job.settings.tag or ""
        self.calls = 0
        self.pending = 0.0
        self.chance = random.Random()
        self.resumed_at = 0
        if self.script == "settles":
            signal.signal(signal.SIGCONT, lambda *_: setattr(self, "resumed_at", self.calls))
        size = job.graph and sum(job.graph.inputs[0].shape)
        tell(event="start", size=size, tag=self.script)

    def read_back(self):
        return {"threads": len(os.sched_getaffinity(0)), "device": "cpu", "tf32": self.script == "disobeys"}

    def put(self, array, dtype):
        return np.array(array, dtype)

    def wait(self, result):
        if self.pending:
            time.sleep(self.pending)
        self.pending = 0.0

    def session(self, graph):
        if self.script in ("plain", "async", "ballast"):
            return None
        relu = self.function(graph)

        def call(x):
            self.calls += 1
            self.misbehave(x.size)
            return relu(x) + (
                self.script == "wrong" or (self.script == "stale" and self.calls > 1)
            ), self.seconds()

        x = self.job.array("x")
        return Program(call, (x,), lambda result: {"out.0": result[0]}, clock=lambda result: result[1])

    def forward(self, function):
        def call(x):
            if self.script == "async":
                self.pending += 0.004
            if self.script == "ballast":
                np.ones(64 << 20, np.uint8)
            return function(x)

        return call

    def seconds(self):
        if self.script == "widget":
            # What the installed release, or the commit's package, says.
            return 0.001 * importlib.import_module("widget").MILLISECONDS
        if self.script == "cools":
            return 0.001 * (1 + 4 * 0.7**self.calls)
        if self.script == "settles":
            # As TensorFlow after another contender's turn.
            return 0.001 * (1 + 0.85 ** (self.calls - self.resumed_at))
        if self.script == "drifts":
            return 0.001 * 1.005**self.calls
        if self.script == "stalled":
            return 0.05 if self.calls <= 6 else 0.001
        if self.script.startswith("pauses"):
            # As in `pauses20`: every 20th call, and so that all the calls take three times as long.
            period = int(self.script[6:])
            return 0.001 * (1 + 2 * period * (self.calls % period == 0))
        if self.script.startswith("every"):
            # As in `every25`: 2 ms, and 20 ms on every 25th call.
            return 0.02 if self.calls % int(self.script[5:]) == 0 else 0.002
        if self.script == "random25":
            return 0.02 if self.chance.random() < 1 / 25 else 0.002
        if self.script == "tunes":
            return 0.5 if self.calls == 40 else 0.001
        if self.script == "erratic":
            return 0.001 * (1 + os.getpid() * 7919 % 11 / 5)
        return 0.001 * float(self.script[2:] if self.script.startswith("ms") else 1)

    def misbehave(self, size):
        script = self.script
        if script == "raises":
            raise ValueError("the script said so")
        if script == "segfaults" or (script == "late" and self.calls == 20):
            os.kill(os.getpid(), signal.SIGSEGV)
        if script == "garbled":
            raise ValueError(os.fsdecode(b"caf\xe9"))
        if script == "slow" and self.calls == 1:
            time.sleep(1.5)
        if script == "exits":
            os._exit(7)
        if script == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if script == "greedy":
            np.empty(1 << 55, np.uint8)
        # A live rival holds its memory, whether or not its stop has landed yet.
        if script == "crowded" and self.calls == 30 and any(map(state, earlier_workers())):
            raise MemoryError
        if script == "chatty" and self.calls == 1:
            print("first words")
            os.write(2, b"x" * (50 << 20))
            print("chatter")
        if script == "rants":
            os.write(1, b"x" * 100_000)
            if self.calls == 20:
                os.kill(os.getpid(), signal.SIGSEGV)
        if script in ("detaches", "abandons") and self.calls == 1:
            self.child = daemon()
            tell(event="detached", child=self.child)
        if script == "abandons" and self.calls == 20:
            os._exit(7)
        if script == "detaches" and state(self.child) in (None, "Z"):
            raise ValueError("its daemon was ended while it needed it")
        if script.startswith("watches") and self.calls % 10 == 0 and self.calls > 40:
            tell(event="call", tag=script, others=[settled_state(pid) for pid in earlier_workers()])
        if script == "flaky" and os.path.exists("broken"):
            raise ValueError("it is broken for now")
        # `stalls` does so only on the larger input, and only while the test keeps the file.
        if (script == "hangs" and self.calls == 30) or (
            script == "stalls" and size > 4 and os.path.exists("stall")
        ):
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            tell(event="detached", child=daemon())
            tell(event="hanging", child=child.pid)
            time.sleep(600)


class Scripted(Backend):
    name = "scripted"
    modules = ("numpy",)
    operators = ("relu",)

    def start(self, job):
        return ScriptedRuntime(self, job)


class Absent(Backend):
    name = "absent"
    modules = ("no_such_framework",)
    packages = ("no-such-framework",)


backend, absent = Scripted(), Absent()
