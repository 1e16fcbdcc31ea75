"""Logs, orphans, scratch folders and locks, without a sweep."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import types

import psutil
import pytest

from mlbench.core import scratch
from mlbench.engine.host import locks
from mlbench.engine.workers import logs
from mlbench.engine.workers.pool import Pool
from mlbench.engine.workers.processes import Worker
from mlbench.worker.process import orphans
from mlbench.worker.process.session import Session


def test_a_log_that_is_cut_again_and_again_counts_what_it_left_out(tmp_path):
    log, whole = tmp_path / "case.log", b""
    with open(log, "ab", buffering=0) as worker:
        for letter in b"abc":
            whole += (said := bytes([letter]) * 1_200_000 + b"end")
            worker.write(said)
            logs.cut(log)
            gap = f"\n[mlbench left out {len(whole) - 500_000} bytes here]\n".encode()
            assert log.read_bytes() == whole[:250_000] + gap + whole[-250_000:]
            assert logs.written(log) == len(whole)


def test_a_short_log_stays_whole(tmp_path):
    (log := tmp_path / "case.log").write_bytes(b"x" * logs.MOST_BYTES)
    logs.cut(log)
    assert log.read_bytes() == b"x" * logs.MOST_BYTES
    assert logs.note(logs.written(log)) is None


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with Pool(tmp_path_factory.mktemp("logs")) as pool:
        yield lambda: Worker(pool.server("reference"), pool.log("case"), 60)


def test_a_running_workers_log_is_bounded_too(worker, monkeypatch):
    monkeypatch.setattr(logs, "MOST_BYTES_WHILE_RUNNING", 2_000_000)
    running = worker()
    for _ in range(4):
        running.ask(Session.call, "os:system", "head -c 1500000 /dev/zero")
        assert running.log.stat().st_size <= 2_000_000
    running.close()
    assert logs.written(running.log) == 6_000_000


def test_a_workers_end_takes_its_own_daemons_and_no_others(worker):
    first, second = worker(), worker()
    start = "setsid sleep 60 >/dev/null 2>&1 & echo $!"
    own, others = (int(each.ask(Session.call, "subprocess:getoutput", start)) for each in (first, second))
    first.close()
    assert not psutil.pid_exists(own)
    assert psutil.Process(others).status() != psutil.STATUS_ZOMBIE
    second.close()
    assert not psutil.pid_exists(others)


def test_children_are_found_where_the_kernel_lists_none(monkeypatch):
    find = orphans.glob.glob
    monkeypatch.setattr(orphans.glob, "glob", lambda path: [] if path.endswith("children") else find(path))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        assert child.pid in orphans.children() == {each.pid for each in psutil.Process().children()}


def test_only_a_child_is_ever_signalled(monkeypatch):
    signalled = []
    monkeypatch.setattr(orphans, "children", lambda: {os.getpid()})
    monkeypatch.setattr(os, "kill", lambda *args: signalled.append(args))
    orphans.end()
    assert not signalled


def test_only_abandoned_scratch_folders_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def abandoned():
        with scratch.folder() as files:
            (files / "x.npy").touch()
            shutil.copytree(files.parent, tmp_path / "spare")
        return (tmp_path / "spare").rename(files.parent)

    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(socket, "gethostname", lambda: "another-node")
        remote = abandoned()
    (tmp_path / "mlbench-results").mkdir()
    linked = abandoned()
    linked.symlink_to(linked.rename(tmp_path / "moved"))
    with scratch.folder() as live:
        dead = abandoned()
        shutil.copytree(dead, tmp_path / "mlbench-copy")
        with scratch.folder():
            assert live.exists() and not dead.exists()
    kept = {remote.name, linked.name, "moved", "mlbench-results", "mlbench-copy"}
    assert {path.name for path in tmp_path.iterdir()} == kept
    assert (linked / "files/x.npy").exists()


def test_a_wait_names_the_holder_and_says_how_long_it_has_been(tmp_path, monkeypatch):
    monkeypatch.setenv("MLBENCH_LOCKS", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["/venv/mlbench/__main__.py", "+experiment=long", "-m"])
    holder, said, clock = locks.holding(["cpu0"], pytest.fail), [], [0.0]

    def sleep(seconds):
        clock[0] += 5
        if clock[0] == 130:
            holder.__exit__(None, None, None)

    monkeypatch.setattr(locks, "time", types.SimpleNamespace(monotonic=lambda: clock[0], sleep=sleep))
    holder.__enter__()
    with locks.holding(["cpu0"], said.append):
        assert clock[0] == 130
    who = f"that is using these CPUs: process {os.getpid()}, `mlbench +experiment=long -m`"
    assert said == [
        f"Waiting for another mlbench process {who}. Waited {time} so far."
        for time in ("0:00", "0:15", "0:30", "1:00", "2:00")
    ]
