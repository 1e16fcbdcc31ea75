"""The latency pass, on the scripted backend's simulated clock."""

import random
from contextlib import nullcontext
from itertools import pairwise
from types import SimpleNamespace

import pytest

from mlbench.engine import latency
from mlbench.settings import Measure
from tests.user import User, by_tag

SCRIPTED = ("+experiment=tiny", "backend=scripted", "latency=true")
FIVE = ("measure.processes=5", "measure.max_processes=5", "measure.seconds=1")


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("latency"))
    user.sweeps(*SCRIPTED, *FIVE, "tag=ms2,every25,random25,every200,ms40,ms200,wrong", status=1)
    return user


@pytest.mark.parametrize(
    ("tag", "figures"),
    [("every25", (2, 2, 20)), ("random25", (2, 2, 20)), ("every200", (2, 2, 2)), ("ms40", (40, 40, 40))],
)
def test_percentiles_are_those_of_single_calls(field, tag, figures):
    found = by_tag(field.records())[tag]["latency"]
    assert [found[name]["value"] * 1000 for name in ("p50", "p90", "p99")] == pytest.approx(figures)
    assert found["calls"] >= 1000 and len(found["processes"]) == 5


def test_a_wrong_contender_has_no_latency(field):
    assert by_tag(field.records())["wrong"]["latency"] is None


def test_the_advice_for_slow_calls_gives_p99(field):
    record = by_tag(field.records())["ms200"]
    assert record["latency"]["p99"] is None and record["latency"]["p90"]["value"] == pytest.approx(0.2)
    assert "raise `measure.seconds` to 5 and `timeout` to 745" in record["notes"]["latency"]
    (again,) = field.sweeps(*SCRIPTED, *FIVE[:2], "tag=ms200", "measure.seconds=5", "timeout=745", out="more")
    assert again["latency"]["p99"]["value"] == pytest.approx(0.2)


def test_the_table_and_the_gate_show_it(field):
    assert "20.00 ms (20.00–20.00)" in field.types("show", "out").partition("Latency of single calls")[2]
    assert "+900%" in field.types("compare", "out", "--by", "tag", "--metric", "p99", status=3)


def test_steps_fix_the_calls_and_reruns_keep_the_option(user):
    (record,) = user.sweeps(*SCRIPTED, "steps=20", "measure.processes=2", "measure.max_processes=2")
    assert record["latency"]["calls"] == 40 and "raise `steps` to 331" in record["notes"]["latency"]
    user.types("replay", "out", "out=again")
    user.write("out/results.jsonl", "")
    user.types("resume", "out")
    assert [user.records(out)[0]["latency"]["calls"] for out in ("again", "out")] == [40, 40]


def test_an_experiment_may_have_its_own_latency(user):
    text = "params: {latency: 4}\nbenchmarks: {a: {op: relu, inputs: {x: [latency]}}}"
    user.write("conf/experiment/own.yaml", text)
    (record,) = user.sweeps("+experiment=own", "backend=scripted", "measure=quick", "latency=8")
    assert record["inputs"]["x"]["shape"] == [8] and record["latency"] is None


def test_each_call_is_waited_for(user):
    """A call of `async` leaves 4 ms of sleep to the wait, so no machine can make it shorter."""
    (record,) = user.sweeps(*SCRIPTED, "tag=async", "measure=quick", "steps=12")
    assert record["latency"]["processes"][0]["seconds"][0] >= 0.004


@pytest.mark.parametrize("period", [2, 3, 5, 13, 25, 65, 80, 100])
@pytest.mark.parametrize(("untimed", "length"), [(1, 2), (1, 4), (13, 52)])
def test_turns_do_not_keep_step_with_a_periodic_call(period, untimed, length):
    """Each process starts at the same point of the period."""
    order, comparison = random.Random(0), SimpleNamespace(measure=Measure(processes=20))
    timed = []
    for _ in range(1000):
        made = 0
        for skipped, calls in latency.schedule(50, untimed, length, comparison, order):
            timed += range(made + skipped, made + skipped + calls)
            made = made + skipped + calls
    assert len(timed) == 50_000
    assert sum(call % period == 0 for call in timed) == pytest.approx(len(timed) / period, rel=0.2)


class Timed:
    """A run whose calls were planned to take 2 ms, and use up its time at `seconds` each."""

    whole_run, failure, latency_quota, calls_per_slice = False, None, None, 4
    call_seconds, wait_seconds, means = 0.002, 0.0, (0.002,)
    first = SimpleNamespace(batches_per_call=1)
    attempt, slices = nullcontext, ()

    def __init__(self, log, seconds=0.002, mode="infer"):
        self.log, self.seconds, self.single_calls = log, seconds, []
        self.worker = SimpleNamespace(seconds_left=60.0)
        self.case = SimpleNamespace(settings=SimpleNamespace(mode=mode))

    def turn(self, method, untimed, calls):
        self.log.append((self, untimed, calls))
        self.worker.seconds_left -= (untimed + calls) * self.seconds


def take_turns(*runs, processes=1):
    comparison = SimpleNamespace(measure=Measure(seconds=1, processes=processes), steps=None)
    order = random.Random(0)
    for _ in range(processes):
        latency.take_turns(list(runs), comparison, order)


def test_contenders_take_turns_and_each_turn_has_a_lead_in():
    log = []
    runs = Timed(log), Timed(log, mode="train")
    take_turns(*runs)
    turns = [turn for turn in log if turn[2]]
    assert sum(a[0] is not b[0] for a, b in pairwise(turns)) > 20
    assert {untimed for _, untimed, _ in turns} == {latency.lead_in(runs[0])} != {0}
    longest = [max(calls for own, _, calls in turns if own is run) for run in runs]
    assert longest[1] < 2 * latency.lead_in(runs[1]) < longest[0]


def test_the_pass_gives_way_before_the_timeout():
    run = Timed([], seconds=0.05)
    take_turns(run, processes=5)
    assert run.worker.seconds_left > 0 and 0 < sum(calls for _, _, calls in run.log) < 1000
