"""Keeping to the budget. No test depends on how fast this machine is."""

import math
import signal
import time

import pytest

from mlbench.cli.doctor import ONE_CALL
from mlbench.engine.racing import Entry, Race
from mlbench.reporting import tuning as report
from mlbench.results.archive import Archive
from mlbench.results.tuning import NOT_TRIED, Answer, Goal, is_untried
from mlbench.settings import Measure
from mlbench.sweeps.tuning.clock import Clock, Spent
from mlbench.sweeps.tuning.races import Search
from tests import harness
from tests.reporting import simulate

KERNELS = "import time\ndef quick(x): return x + 1\ndef hangs(x): time.sleep(600)\n"
ANY = Goal()


class Scripted(Race):
    """The third gets a moment to enter, and the fourth none. The first retires after one process."""

    is_screening = True

    def __init__(self):
        self.seconds = iter([math.inf, math.inf, 0.3, -1])

    def entry_deadline(self, entered):
        return time.monotonic() + next(self.seconds)

    def going_on(self, records):
        return [records[1].id]


def test_one_that_misses_its_deadline_is_not_tried_and_the_others_race_on(tmp_path):
    (tmp_path / "k.py").write_text(KERNELS)
    variants = {
        name: harness.definition({"numpy": f"{tmp_path}/k.py:{function}"}, {"x": [4]}, "function")
        for name, function in {"a": "quick", "b": "quick", "c": "hangs", "d": "quick"}.items()
    }
    measure = Measure(**vars(ONE_CALL.measure) | {"max_processes": 3})
    comparison = harness.comparison(variants, [{"backend": "numpy"}], measure=measure)
    steps = harness.engine().steps(comparison, calibrate=False, race=Scripted())
    with pytest.raises(StopIteration) as end:
        while True:
            next(steps)
    records = end.value.value
    assert [len(record.samples) for record in records] == [1, 3, 0, 0]
    assert list(map(is_untried, records)) == [False, False, True, True]
    assert records[1].ratio.checked and records[1].ratio.low is None


def search(goal=ANY):
    planned = harness.comparison(harness.definition("relu", {"x": [4]}), [{"backend": "numpy"}])
    return Search(planned, goal, Clock(time.monotonic(), 1000, comparisons=1), lambda *_: None)


def seconds_to_enter(entered, goal=ANY):
    race = search(goal)
    race.entry_deadline([])
    return race.entry_deadline(entered) - time.monotonic()


def test_entries_end_sooner_where_the_confirmation_will_take_long():
    cheap = seconds_to_enter([Entry(0.1, 0.001)] * 3)
    assert cheap == pytest.approx(0.8 * 990, abs=10)
    # Three finalists, each with four starts of half a minute.
    assert seconds_to_enter([Entry(30, 0.001)] * 3) == pytest.approx(0.95 * 990 - 360, abs=10)
    assert seconds_to_enter([Entry(0.1, 0.01), Entry(300, 0.001)]) == pytest.approx(cheap, abs=10)
    slow = [Entry(10, 0.5)] * 3
    assert seconds_to_enter(slow, Goal(max_p99=1)) < seconds_to_enter(slow) - 100


def test_a_timeout_that_the_budget_set_asks_for_more_budget():
    race = search()
    race.update([simulate.record(status="timeout", reason="it ran out of time; raise `timeout`")])
    assert race.records[0].reason.endswith("raise --budget")


def test_those_that_were_not_tried_are_named(tmp_path):
    untried = simulate.record("b", "openvino", status="timeout", reason=NOT_TRIED)
    answers, archive = [Answer("e", "b", {}, [untried], problem="none")], Archive(tmp_path, {}, {}, (), ())
    text = " ".join(span.text for line in report.lines(answers, ANY, archive, 100) for span in line)
    assert "The budget left no time to try 1 contender: openvino" in text
    assert '"not_tried": [\n    {\n     "backend": "openvino"' in report.as_json(answers, ANY, archive)


def test_the_end_of_the_budget_interrupts_any_wait():
    clock = Clock(time.monotonic(), 0.8, comparisons=1)
    with pytest.raises(Spent), clock.enforced():
        time.sleep(60)
    assert signal.getitimer(signal.ITIMER_REAL)[0] == 0


def test_time_that_a_workload_does_not_use_goes_to_the_next():
    clock = Clock(time.monotonic(), 6000, comparisons=2)
    left = clock.end - time.monotonic()
    assert clock.after(3) == pytest.approx(clock.end - left / 2, abs=5)
    clock.release(3)
    assert clock.after(3) == pytest.approx(clock.end, abs=5)
