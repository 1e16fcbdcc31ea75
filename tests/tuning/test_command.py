"""`mlbench tune` as a user types it. The scripted backend's clock is simulated."""

import json
import runpy
import signal

import numpy as np
import pytest

import mlbench
from tests.user import eventually

pytestmark = pytest.mark.slow

SCRIPTED = ("tune", "+experiment=tiny", "backend=scripted", "measure=quick", "out=out")
BATCHES = """
import time

def costing(fixed, each):
    def call(x):
        time.sleep(fixed + each * len(x))
        return x * 2
    return call

lean, wide = costing(0.001, 0.0002), costing(0.003, 0)
"""


def tunes(user, *words, status=0):
    user.printed = user.types(*words, status=status)
    return json.loads((user.folder / "out/tune.json").read_text())["workloads"]


def test_it_finds_the_fastest_that_is_right_and_hands_it_over(user):
    (found,) = tunes(user, *SCRIPTED, "tag=ms3,ms0.5,ms0.505,ms9,wrong,raises")
    assert (found["benchmark"], found["winner"]) == ("small", {"backend": "scripted", "tag": "ms0.5"})
    assert found["ties"] == [{"backend": "scripted", "tag": "ms0.505"}]
    assert found["ratio"] == pytest.approx(1 / 6)
    assert "Winner: scripted tag=ms0.5, at 500" in user.printed
    assert "mismatch  scripted tag=wrong" in user.printed

    records = mlbench.load(user.folder / "out").records
    processes = {(each.experiment, each.settings["tag"]): len(each.samples) for each in records}
    assert [processes["tiny: search", tag] for tag in ("ms3", "ms9", "ms0.505")] == [1, 1, 5]
    assert [tag for name, tag in processes if name == "tiny: confirmation"] == ["ms3", "ms0.5", "ms0.505"]
    assert len(user.events("start")) >= sum(processes.values())

    assert "--config-dir=out/conf backend=tuned" in user.printed
    planned = user.types("plan", "+experiment=tiny", "--config-dir=out/conf", "backend=tuned")
    assert next(each.id for each in records if each.settings["tag"] == "ms0.5") in planned
    assert "tiny: confirmation" in user.types("show", "out")


def test_one_that_is_right_only_at_first_leads_the_search_and_does_not_win(user):
    (found,) = tunes(user, *SCRIPTED, "tag=ms3,stale,ms2")
    assert found["winner"]["tag"] == "ms2"
    assert "mismatch  scripted tag=stale" in user.printed


def test_finalists_over_the_p99_limit_make_way_for_the_next(user):
    """Both of the fastest take 2 ms, and 20 ms now and then."""
    words = ("tag=ms9,every25,every20,ms4,ms30", "--max-p99=10ms", "measure.seconds=0.2")
    (found,) = tunes(user, *SCRIPTED, *words)
    assert (found["winner"]["tag"], found["ratio"]) == ("ms4", pytest.approx(4 / 9))
    assert user.printed.count("over --max-p99") == 3


def test_with_nothing_within_the_limit_there_is_no_answer(user):
    (found,) = tunes(user, *SCRIPTED, "tag=ballast,wrong", "--max-memory=32MB", "--format=json", status=1)
    assert (found["winner"], found["ratio"], found["preset"]) == (None, None, None)
    assert found["problem"] == "no contender can win. 1 of them: over --max-memory; 1 of them: mismatch"
    assert json.JSONDecoder().raw_decode(user.printed)[0]["workloads"] == [found]


def test_throughput_has_one_winner_over_all_batch_sizes_and_its_lines_run(user, monkeypatch):
    user.write("k.py", BATCHES)
    words = ("k.py:lean", "k.py:wide", "backend=numpy", "inputs.x=[batch_size,3]", "batch_size=1,64")
    (found,) = tunes(user, "tune", *words, "--goal=throughput", "measure=quick", "out=out")
    assert found["winner"] == {"backend": "numpy", "variant": "wide", "batch_size": 64}
    assert found["baseline"] == {"backend": "numpy", "variant": "lean", "batch_size": 64}
    assert "backend=tuned batch_size=64" in user.printed
    assert found["snippet"].strip() in user.printed
    monkeypatch.chdir(user.folder)
    monkeypatch.syspath_prepend(user.folder)
    assert np.shape(runpy.run_path(str(user.write("lines.py", found["snippet"])))["outputs"]) == (64, 3)


def test_a_budget_that_is_too_small_says_so(user):
    (found,) = tunes(user, *SCRIPTED, "tag=ms1,ms2", "--budget=0.1s", status=1)
    assert found["winner"] is None
    assert "A budget of 0.1 s is too small" in user.printed


def test_an_interruption_keeps_what_was_timed(user):
    process = user.start(*SCRIPTED, "tag=ms1,ms1.001", "measure.max_processes=500")
    eventually(lambda: len(user.events("start")) > 4)
    process.send_signal(signal.SIGTERM)
    assert "Interrupted" in process.communicate()[1]
    archive = mlbench.load(user.folder / "out")
    assert ([each.status for each in archive.records], archive.missing) == (["ok", "ok"], 0)
