"""Steal and load: measuring them, weighting by them, and saying when they matter."""

import contextlib
import os
import subprocess
import sys
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlbench
from mlbench.engine import load_notes
from mlbench.engine.host import load
from mlbench.engine.host.load import Reading
from mlbench.results import statistics, times


def metered(monkeypatch, threads, own, *cpus):
    """The reading after one second in which each CPU's counters have grown so."""
    now = types.SimpleNamespace(clock=0.0, own=0.0, cpus=[{} for _ in cpus])
    monkeypatch.setattr(load.machine, "allowed_cpus", lambda: list(range(len(cpus))))
    monkeypatch.setattr(
        load, "time", types.SimpleNamespace(perf_counter=lambda: now.clock, process_time=lambda: now.own)
    )
    counters = types.SimpleNamespace(
        cpu_times=lambda percpu: [types.SimpleNamespace(**each) for each in now.cpus]
    )
    monkeypatch.setattr(load, "psutil", counters)
    meter = load.Meter(threads, [], children=False)
    now.clock, now.own, now.cpus = 1.0, own, cpus
    reading = meter.read()
    return pytest.approx((reading.steal, reading.load), abs=0.021)


def test_our_own_work_is_no_load(monkeypatch):
    assert metered(monkeypatch, 2, 1.5, {"user": 1}, {"user": 0.3, "system": 0.2, "idle": 0.5}) == (0, 0)
    # Ticks have caught short bursts more often than their share.
    assert metered(monkeypatch, 2, 1.2, {"user": 1}, {"user": 0.6, "idle": 0.8}) == (0, 0)
    # A sandbox whose counters stand still.
    assert metered(monkeypatch, 2, 1.0, {}, {}) == (0, 0)


def test_others_count_on_our_cpu_and_beside_it(monkeypatch):
    idle = [{"idle": 1}] * 7
    assert metered(monkeypatch, 1, 0.5, {"user": 1}, *idle) == (0, 0.5)
    assert metered(monkeypatch, 1, 1.0, {"user": 1}, {"nice": 1}) == (0, 0.5)
    assert metered(monkeypatch, 1, 0.8, {"user": 0.8, "steal": 0.2}, *idle) == (0.2, 0)


def test_a_worker_that_has_died_is_not_taken_for_another_program():
    with subprocess.Popen(
        [sys.executable, "-c", "import time\nwhile time.process_time() < 0.2: pass"]
    ) as worker:
        meter = load.Meter(len(os.sched_getaffinity(0)), [worker.pid], children=False)
    assert meter.read().load == 0


def test_the_children_of_the_users_code_are_its_own():
    spin = "import sys, time\nwhile time.process_time() < 0.2: pass\nprint(flush=True)\nsys.stdin.read()"
    meters = [load.Meter(1, [os.getpid()], children) for children in (True, False)]
    with subprocess.Popen(
        [sys.executable, "-c", spin], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        family, alone = (meter._own_seconds()[os.getpid()] for meter in meters)
    assert family - alone > 0.1


def simulated(random, disturbances, sensitivity):
    """Two contenders whose ratio is 1 on a quiet machine. The first suffers more from a disturbance."""
    shape = (len(disturbances), 20)
    ours, theirs = (random.normal(0, 0.05, (shape[0], 1)) + random.normal(0, 0.1, shape) for _ in range(2))
    return np.exp(ours + sensitivity * np.array(disturbances)[:, None]), np.exp(theirs)


def trials(sensitivity, weighted=True):
    random = np.random.default_rng(0)
    for _ in range(400):
        taken = (random.uniform(0, 0.3, 8) * (random.random(8) < 0.4)).tolist()
        yield statistics.ratio(*simulated(random, taken, sensitivity), True, taken if weighted else ()), taken


@pytest.mark.parametrize("sensitivity", [0, 2])
def test_intervals_hold_the_quiet_ratio(sensitivity):
    assert np.mean([abs(each.log) <= each.margin() for each, _ in trials(sensitivity)]) >= 0.92


@pytest.mark.parametrize("taken", [[0, 0.2, 0.2, 0.2, 0.2], [0, 0, 0, 0.2, 0.2], [0, 0.03] + [0.3] * 8])
def test_few_quiet_processes_do_not_make_an_interval_too_narrow(taken):
    random = np.random.default_rng(0)
    found = [statistics.ratio(*simulated(random, taken, 0), True, taken) for _ in range(300)]
    assert np.mean([abs(each.log) <= each.margin() for each in found]) >= 0.92


def test_disturbed_processes_hardly_move_the_ratio():
    weighted, plain = (np.mean([each.log for each, _ in trials(2, weighted)]) for weighted in (True, False))
    assert weighted < plain / 5


def test_a_ratio_is_said_to_depend_on_load_where_it_does():
    dependent, independent = ([load_notes.moved(*each) for each in trials(slope)] for slope in (2, 0))
    assert np.mean([bool(note and "rose" in note) for note in dependent]) > 0.7
    assert np.mean([bool(note) for note in independent]) < 0.07


@given(st.integers(0, 1000), st.floats(0, 1))
def test_an_even_load_changes_no_figure(seed, level):
    samples = simulated(np.random.default_rng(seed), [level] * 5, 0)
    loaded, plain = statistics.ratio(*samples, True, [level] * 5), statistics.ratio(*samples)
    assert loaded.interval() == pytest.approx(plain.interval())


def test_the_machine_is_called_busy_where_the_figures_rest_on_busy_processes():
    quiet, loaded, stolen = Reading(0.005, 0.0, 0.4), Reading(0.0, 0.5, 0.4), Reading(0.2, 0.0, 0.4)
    assert load_notes.busy([quiet] * 5) is load_notes.busy([quiet] * 4 + [loaded]) is None
    assert "other programs" in load_notes.busy([loaded] * 5)
    assert "other virtual machines" in load_notes.busy([stolen] * 5)
    # One tick in a measurement of 30 ms.
    assert load_notes.busy([Reading(0.33, 0.0, 0.03)]) is None


def test_a_sweep_at_measure_quick_says_that_the_machine_was_busy(user):
    user.write(
        "conf/experiment/mine.yaml", "benchmarks: {m: {op: matmul, inputs: {x: [256, 256], y: [256, 256]}}}"
    )
    command = ["+experiment=mine", "backend=numpy", "tag=a,b", "measure=quick", "measure.seconds=0.1"]
    with contextlib.ExitStack() as hogs:
        for _ in os.sched_getaffinity(0):
            hog = hogs.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            hogs.callback(hog.kill)
        records = user.sweeps(*command)
    assert all("the machine was busy" in record["notes"]["busy"] for record in records)


def test_the_interval_of_two_backends_is_wider_than_their_processes_show(user):
    user.write("conf/experiment/mine.yaml", "benchmarks: {m: {op: relu, inputs: {x: [64, 64]}}}")
    measure = ["measure=quick", "measure.processes=3", "measure.max_processes=3"]
    user.sweeps("+experiment=mine", "backend=numpy,onnxruntime", "tag=a,b", *measure)
    baseline, *others = mlbench.load(user.folder / "out").records
    factors = {}
    for record in others:
        estimate = times.paired(record, baseline)
        assert (record.ratio.low, record.ratio.high) == pytest.approx(estimate.interval())
        plain = statistics.Estimate(estimate.logs, estimate.weights, estimate.effective_count)
        factors[record.backend] = estimate.margin() / plain.margin()
    assert factors == pytest.approx({"numpy": 1, "onnxruntime": 1.3})
