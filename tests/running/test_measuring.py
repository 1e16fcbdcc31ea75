import os

import numpy as np
import pytest

from tests import harness
from tests.user import User, by_tag


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("field"))
    tags = "tag=ms1,ms3,cools,drifts,watches1,watches2"
    user.sweeps("+experiment=tiny", "backend=scripted", tags, "measure.processes=3", "measure.seconds=0.3")
    return user


def test_a_record_has_the_figures_of_the_contract(field):
    baseline, record = (by_tag(field.records())[tag] for tag in ("ms1", "ms3"))
    assert record["schema"] == 1
    assert record["seconds"] == pytest.approx(dict.fromkeys(("median", "low", "high", "mean"), 0.003))
    ratio = {"baseline": baseline["id"], "value": 3, "low": 3, "high": 3, "checked": True}
    assert record["ratio"] == pytest.approx(ratio)
    assert baseline["ratio"] is None
    assert record["check"]["against"] == "reference"
    assert record["items_per_second"] == pytest.approx(4 / 0.003)
    assert record["flops_per_second"] == pytest.approx(record["flops"] / 0.003)
    assert record["first_call_seconds"] > 0
    assert record["checksums"] == baseline["checksums"] != {}


def test_each_replicate_is_a_fresh_process_of_one_server(field):
    starts = [event for event in field.events("start") if event["tag"] == "ms3"]
    assert len({event["pid"] for event in starts}) == 3
    assert len({event["server"] for event in field.events()}) == 1
    assert len(by_tag(field.records())["ms3"]["samples"]) == 3


def test_rounds_are_paired(field):
    assert len({tuple(map(len, record["samples"])) for record in field.records()}) == 1


def test_the_others_are_suspended_during_a_turn(field):
    others = [state for event in field.events("call") for state in event["others"] if state]
    # A stop takes a moment to land, so a rival may be caught on its way there.
    assert others.count("T") > 0.8 * len(others) > 0


def test_warm_up_lasts_until_calls_are_steady(field):
    record = by_tag(field.records())["cools"]
    assert max(map(max, record["samples"])) < 0.00105
    assert "drift" not in record["notes"]


def test_a_contender_is_timed_once_it_has_settled_after_a_switch(user):
    records = by_tag(user.sweeps("+experiment=tiny", "backend=scripted", "tag=ms1,settles"))
    # Its first eight calls after a switch take 1.5 times as long.
    assert records["settles"]["ratio"]["value"] == pytest.approx(1, abs=0.01)


def test_a_record_has_the_steal_and_the_load_of_each_process(field):
    for record in field.records():
        assert len(record["steal"]) == len(record["load"]) == len(record["samples"])
        assert all(0 <= share <= 1 for share in record["steal"] + record["load"])
    assert by_tag(field.records())["ms1"]["timed_seconds"] == pytest.approx(0.3, rel=0.2)


def test_neighbouring_comparisons_take_turns_and_each_is_saved_once(user):
    records = user.sweeps("+experiment=two", "backend=scripted", "tag=ms9", "measure.processes=3")
    assert [event["size"] for event in user.events("start")] == [4, 64] * 3
    assert [(record["benchmark"], len(record["samples"])) for record in records] == [
        ("small", 3),
        ("large", 3),
    ]


def test_records_keep_the_order_of_the_plan_whichever_ends_first(user):
    user.write(
        "conf/experiment/mixed.yaml",
        "benchmarks: {one: {op: relu, inputs: {x: [4]}}, two: {op: tanh, inputs: {x: [4]}}}",
    )
    records = user.sweeps("+experiment=mixed", "backend=scripted", "tag=ms9", "measure.processes=3")
    assert [record["status"] for record in records] == ["ok", "unsupported"]


def test_long_comparisons_run_one_after_the_other(user):
    user.sweeps(
        "+experiment=two", "backend=scripted", "tag=ms900", "measure.processes=2", "measure.seconds=100"
    )
    assert [event["size"] for event in user.events("start")] == [4, 4, 64, 64]


def test_calls_that_never_settle_are_flagged(field):
    assert "slower" in by_tag(field.records())["drifts"]["notes"]["drift"]


def test_asynchronous_work_is_waited_for(user):
    (record,) = user.sweeps("+experiment=tiny", "backend=scripted", "tag=async", "measure=quick")
    # The work is a sleep of 4 ms, which no machine can shorten.
    assert min(record["samples"][0]) >= 0.004
    assert record["seconds"]["low"] is None


def test_a_case_no_slower_than_an_empty_call_is_flagged(user):
    records = by_tag(user.sweeps("+experiment=tiny", "backend=scripted", "tag=ms1.2,ms9", "measure=quick"))
    assert "overhead" in records["ms1.2"]["notes"]
    assert "overhead" not in records["ms9"]["notes"]


def test_peak_memory_is_what_the_case_adds(user):
    (record,) = user.sweeps("+experiment=tiny", "backend=scripted", "tag=ballast", "measure=quick")
    assert record["peak_memory_bytes"] == pytest.approx(64 << 20, abs=4 << 20)


def test_steps_fixes_the_number_of_timed_calls(user):
    (record,) = user.sweeps("+experiment=tiny", "backend=scripted", "steps=7", "measure=quick")
    assert (len(record["samples"][0]), record["calls_per_slice"]) == (7, 1)


def test_processes_are_added_only_while_a_ratio_is_imprecise(user):
    precise = ("+experiment=tiny", "backend=scripted", "measure.seconds=0.1", "measure.processes=6")
    precise += ("measure.max_processes=8", "measure.precision=0.01")
    steady = by_tag(user.sweeps(*precise, "tag=ms1,ms2"))["ms2"]
    erratic = by_tag(user.sweeps(*precise, "tag=ms1,erratic", out="erratic"))["erratic"]
    assert len(steady["samples"]) < 6
    assert "noisy" not in steady["notes"]
    assert len(erratic["samples"]) == 8
    assert "too noisy" in erratic["notes"]["noisy"]


def test_threads_are_read_back_and_never_more_than_there_are(user):
    too_many = len(os.sched_getaffinity(0)) + 1
    one, many = user.sweeps(
        "+experiment=tiny", "backend=numpy", f"threads=1,{too_many}", "measure=quick", status=1
    )
    assert (one["status"], one["settings"]["threads"]) == ("ok", 1)
    assert many["status"] == "unavailable"


def test_a_cold_cache_needs_inputs_large_enough_to_rotate(user):
    user.write("conf/experiment/cold.yaml", "benchmarks: {big: {op: relu, inputs: {x: [1024, 1024]}}}")
    records = user.sweeps("+experiment=cold,tiny", "backend=numpy", "cache=warm,cold", "measure=quick")
    assert [record["status"] for record in records] == ["ok", "ok", "ok", "unsupported"]
    assert records[1]["ratio"]["baseline"] == records[0]["id"]


@pytest.mark.parametrize("scratch", ["short", "long" * 30])
def test_spawned_workers_give_the_same_record_on_either_kind_of_socket(user, scratch):
    (user.folder / scratch).mkdir()
    user.variables |= {"MLBENCH_START": "spawn", "TMPDIR": str(user.folder / scratch)}
    records = by_tag(
        user.sweeps("+experiment=tiny", "backend=scripted", "tag=ms3,ms6,exits", "measure=quick", status=1)
    )
    assert records["ms6"]["ratio"]["value"] == pytest.approx(2)
    assert "status 7" in records["exits"]["reason"]


def test_a_setting_that_is_read_back_otherwise_is_refused(user):
    (record,) = user.sweeps("+experiment=tiny", "backend=scripted", "tag=disobeys", "measure=quick", status=1)
    assert record["status"] == "unsupported"
    assert "tf32=True where False" in record["reason"]


def test_calls_that_slow_down_do_not_overrun_the_budget(user):
    (record,) = user.sweeps("+experiment=tiny", "backend=scripted", "tag=drifts", "measure.processes=1")
    assert 1 <= sum(record["samples"][0]) * record["calls_per_slice"] < 1.1


def test_the_first_variant_judges_the_others_whichever_run(user):
    user.write(
        "conf/experiment/mine.yaml",
        """
        benchmarks:
          activation:
            inputs: {x: [8]}
            variants: {right: {op: relu}, wrong: {op: tanh, tolerance: 1e-3}}
        """,
    )
    for key in ("baseline", "variant"):
        records = user.sweeps(
            "+experiment=mine", "backend=numpy", "measure=quick", f"{key}=wrong", status=1, out=key
        )
        assert [r["settings"]["variant"] for r in records if r["status"] == "mismatch"] == ["wrong"]


def test_slices_are_sized_again_after_a_disturbed_warm_up(user):
    records = user.sweeps("+experiment=tiny", "backend=scripted", "tag=ms1,stalled", "measure.processes=1")
    assert [(len(r["samples"]), r["calls_per_slice"]) for r in records] == [(1, 8)] * 2


MAPPING = """
import numpy as np

def model():
    weights = np.load("weights.npy", mmap_mode="r")
    return lambda x: x + np.float32(weights[: len(weights) // 2].sum())
"""


def test_peak_memory_counts_the_weights_that_are_read_from_a_mapped_file(tmp_path):
    np.save(tmp_path / "weights.npy", np.ones(16 << 20, np.float32))
    (tmp_path / "mapping.py").write_text(MAPPING.replace("weights.npy", str(tmp_path / "weights.npy")))
    written = harness.definition({"numpy": f"{tmp_path / 'mapping.py'}:model"}, {"x": [4]}, "factory")
    found = harness.check(written, "numpy", fresh=True)
    assert found.inspection.peak_memory_bytes == pytest.approx(32 << 20, abs=6 << 20)
