"""A user with an empty folder, who types real commands."""

import atexit
import functools
import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from mlbench.cli import arguments
from mlbench.worker import system

SCRIPTED = Path(__file__).parent / "scripted"

TINY = """
benchmarks:
  small: {op: relu, inputs: {x: [4]}}
"""
TWO = TINY + "  large: {op: relu, inputs: {x: [64]}}\n"

TIMEOUT = 600
# What a sweep imports, in its order.
PRELOAD = ("mlbench.cli.main", "mlbench.cli.sweeps", "mlbench.cli.progress", "scipy.special")
# What it then calls to load the kinds and Hydra's plugins.
LOADERS = ("mlbench.kinds.registry:by_key", "hydra.core.plugins:Plugins.instance")
# Variables whose names start like this differ from test to test, and no import depends on them.
PER_TEST = ("PYTEST_CURRENT_TEST", "SCRIPTED_EVENTS", "MLBENCH_CACHE", "HF_", "PIP_", "UV_", "GIT_", "CFLAGS")


class User:
    """Unless `cold`, a sweep in the usual environment is forked from an interpreter with `PRELOAD`."""

    def __init__(self, folder, cold=False):
        self.folder, self.cold = Path(folder), cold
        path = os.pathsep.join(filter(None, [str(SCRIPTED), os.environ.get("PYTHONPATH")]))
        self.variables = {"PYTHONPATH": path, "SCRIPTED_EVENTS": str(self.folder / "events")}
        self._usual = self._environment()
        self.write("conf/experiment/tiny.yaml", TINY)
        self.write("conf/experiment/two.yaml", TWO)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def start(self, *words, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "mlbench", *map(str, words)],
            cwd=self.folder,
            env={**os.environ, **self.variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def types(self, *words, status=0, **options):
        """Run a command, check its exit status, and return what it printed to both streams."""
        if self.cold or options or not is_sweep(words) or self._environment() != self._usual:
            process = self.start(*words, **options)
            try:
                out, err = process.communicate(timeout=TIMEOUT)
            finally:
                process.kill()
            ended = process.returncode
        else:
            ended, out, err = self._forked(words)
        assert ended == status, out + err
        assert "Traceback" not in err, err
        return out + err

    def _environment(self):
        whole = os.environ | self.variables
        return {name: value for name, value in whole.items() if not name.startswith(PER_TEST)}

    def _forked(self, words):
        parent = _parent(tuple(self._usual.items()))
        with tempfile.TemporaryDirectory() as scratch:
            streams = [Path(scratch, name) for name in ("out", "err")]
            request = [words, self.folder, os.environ | self.variables, streams]
            try:
                print(json.dumps(request, default=str), file=parent.stdin, flush=True)
                ended = int(parent.stdout.readline())
            except BaseException:
                parent.kill()
                _parent.cache_clear()
                raise
            return ended, *(path.read_text() for path in streams)

    def sweeps(self, *overrides, status=0, out="out"):
        """Run a sweep and return its records."""
        self.printed = self.types(*overrides, f"out={out}", status=status)
        return self.records(out)

    def records(self, out="out"):
        return [json.loads(line) for line in (self.folder / out / "results.jsonl").read_text().splitlines()]

    def events(self, name=None):
        path = self.folder / "events"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        events = [json.loads(line) for line in lines if line.endswith("\n")]
        return [event for event in events if name in (None, event["event"])]


def is_sweep(words):
    """Other commands import other modules, and must do so without the help of `PRELOAD`."""
    first = str(words[0]) if words else ""
    return first in ("run", "plan", "resume", "replay") or ("=" in first and not first.startswith("-"))


@functools.cache
def _parent(environment):
    parent = subprocess.Popen(
        [sys.executable, "-P", __file__],
        env=dict(environment),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    # It ends when its input is closed.
    atexit.register(parent.communicate)
    return parent


def fork_commands():
    """Importing takes most of the time of a small sweep. Answers each request with an exit status."""
    for module in PRELOAD:
        importlib.import_module(module)
    for loader in LOADERS:
        pkgutil.resolve_name(loader)()
    gc.freeze()
    parent = os.getpid()
    while (line := sys.stdin.readline()) and (child := os.fork()):
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    if not line:
        return
    system.die_with(parent)
    signal.alarm(TIMEOUT)
    words, folder, environment, streams = json.loads(line)
    for number, path in enumerate((os.devnull, *streams)):
        with open(path, "w" if number else "r") as file:
            os.dup2(file.fileno(), number)
    os.environ.update(environment)
    os.chdir(folder)
    sys.path.insert(0, folder)
    sys.argv[1:] = map(str, words)
    runpy.run_module("mlbench", run_name="__main__", alter_sys=True)


def command(*words):
    """Run a command in this process, and let its error through."""
    _, commands = arguments.parsers()
    options = commands[words[0]].parse_intermixed_args(list(words[1:]))
    return pkgutil.resolve_name(options.handler)(options)


def by_tag(records):
    return {record["settings"]["tag"]: record for record in records}


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


if __name__ == "__main__":
    fork_commands()
