import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlbench.errors import ConfigError
from mlbench.reporting.conclusions import conclusion
from mlbench.results import gate
from mlbench.results.gate import Outcome
from tests.reporting.simulate import ENVIRONMENT, archive, changed, comparison, failed, record, samples, save
from tests.user import command

BLANK = record(seconds={"median": 1.0})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run(rng, times, tag="a", noise=0.01, processes=5, machine=1.0):
    """A case for each true time, on a machine whose probe takes `machine` times as long."""
    return [
        BLANK.model_copy(
            update={
                "id": f"{index}{tag}",
                "workload": str(index),
                "benchmark": f"case{index}",
                "contender": {"backend": "tf", "tag": tag},
                "samples": samples(rng, seconds, noise, processes, slices=1),
                "probe_seconds": tuple(machine * np.exp(rng.normal(0, noise, processes))),
            }
        )
        for index, seconds in enumerate(times)
    ]


def by_tag(rng, times, strict=False, **how):
    records = run(rng, [1] * len(times), "a", **how) + run(rng, times, "b", **how)
    return gate.within(archive(records), "tag", strict=strict)


def two_runs(rng, times, strict=False, machine=1.0, **how):
    old, new = run(rng, [1] * len(times), **how), run(rng, times, machine=machine, **how)
    return gate.across(archive(old), archive(new), strict=strict)


def verdicts(result):
    return [judgement.verdict for judgement in result.judgements]


def test_samples_that_do_not_pair_up_are_not_blamed_on_a_commit(rng):
    result = gate.within(archive(run(rng, [1], "a") + run(rng, [1], "b", processes=3)), "tag")
    assert result.outcome is Outcome.REFUSED and "commit" not in conclusion(result)


BOTH = pytest.mark.parametrize("judge", [by_tag, two_runs])


@BOTH
def test_200_unchanged_cases_pass_19_times_in_20(rng, judge):
    outcomes = [judge(rng, [1] * 200, noise=0.05).outcome for _ in range(20)]
    assert outcomes.count(Outcome.PASSED) >= 19


@BOTH
def test_one_slowdown_among_200_is_caught_at_15_processes(rng, judge):
    for _ in range(5):
        result = judge(rng, [1.25] + [1] * 199, noise=0.05, processes=15)
        assert result.outcome is Outcome.REGRESSED
        assert verdicts(result)[0] == "slower" and result.verdicts["slower"] == 1


@BOTH
@pytest.mark.parametrize("noise", [0.02, 0.03])
def test_a_lone_slowdown_is_caught_at_5_processes(rng, judge, noise):
    assert {judge(rng, [1.25], noise=noise).outcome for _ in range(50)} == {Outcome.REGRESSED}


def test_the_corrected_intervals_hold_together(rng):
    results = [by_tag(rng, [1] * 20, noise=0.05) for _ in range(100)]
    held = sum(all(each.low < 1 < each.high for each in result.judgements) for result in results)
    assert 90 <= held < 100


def test_verdicts_need_the_minimum_effect(rng):
    result = by_tag(rng, [1.2, 0.8, 1, 1.03, 1.05], noise=0.002)
    assert verdicts(result) == ["slower", "faster", "same", "same", "inconclusive"]


@given(st.floats(0.5, 2), st.floats(0.001, 0.2), st.sampled_from([by_tag, two_runs]))
def test_a_case_is_slower_exactly_when_its_change_is_detectable(slowdown, noise, judge):
    (result,) = judge(np.random.default_rng(1), [slowdown], noise=noise).judgements
    assert result.low < result.ratio < result.high
    assert (result.verdict == "slower") == (result.ratio - 1 > result.detectable)


def test_strict_fails_only_where_a_regression_may_hide(rng):
    (old,), (new,) = run(rng, [1], "a", noise=0), run(rng, [1], "b")
    noisy = archive([old, changed(new, samples=[[0.8], [0.9], [1], [1.1], [1.25]])])
    assert gate.within(noisy, "tag").outcome is Outcome.PASSED
    assert gate.within(noisy, "tag", strict=True).outcome is Outcome.UNDECIDED
    quicker = changed(new, samples=[[0.93], [0.94], [0.95], [0.96], [0.97]])
    perhaps_faster = gate.within(archive([old, quicker]), "tag", strict=True)
    assert (verdicts(perhaps_faster), perhaps_faster.outcome) == (["inconclusive"], Outcome.PASSED)


def test_drift_widens_the_interval_and_corrects_nothing(rng):
    assert verdicts(two_runs(rng, [1.3, 1, 1.8], machine=1.3)) == ["inconclusive", "inconclusive", "slower"]
    # A faster machine may hide a slowdown.
    assert two_runs(rng, [1], machine=0.7, strict=True).outcome is Outcome.UNDECIDED


def test_steady_processes_do_not_make_two_runs_certain(rng):
    assert verdicts(two_runs(rng, [1.07], noise=0)) == ["inconclusive"]


def test_without_a_probe_drift_is_assumed(rng):
    old, new = ([changed(r, probe_seconds=()) for r in run(rng, [seconds])] for seconds in (1, 1.15))
    result = gate.across(archive(old), archive(new))
    assert verdicts(result) == ["inconclusive"]
    assert "speed was not recorded" in result.warnings[0]


@BOTH
def test_one_process_a_side_is_refused(rng, judge):
    result = judge(rng, [3], processes=1)
    assert (verdicts(result), result.outcome) == (["inconclusive"], Outcome.REFUSED)


@pytest.mark.parametrize(
    "status", ["mismatch", "unsupported", "unavailable", "error", "crash", "timeout", "oom"]
)
def test_a_case_that_worked_and_now_fails_is_a_regression(rng, status):
    (old,), (new,) = run(rng, [1]), run(rng, [1])
    broken = failed(new, status, "why")
    assert gate.across(archive([old]), archive([broken])).outcome is Outcome.REGRESSED
    assert verdicts(gate.across(archive([broken]), archive([new]))) == ["fixed"]
    assert verdicts(gate.across(archive([broken]), archive([broken]))) == ["skipped"]
    rival = changed(broken, id="other", contender={"backend": "tf", "tag": "b"})
    assert gate.within(archive([old, rival]), "tag").outcome is Outcome.REGRESSED


def test_a_case_that_is_gone_fails_and_a_new_one_does_not(rng):
    few, more = archive(run(rng, [1])), archive(run(rng, [1, 1]))
    shrunk, grown = gate.across(more, few), gate.across(few, more)
    assert (shrunk.outcome, shrunk.counts) == (Outcome.REGRESSED, {"matched": 1, "added": 0, "missing": 1})
    assert (grown.outcome, grown.counts) == (Outcome.PASSED, {"matched": 1, "added": 1, "missing": 0})


def test_an_experiment_may_be_renamed(rng):
    new = [changed(each, experiment="renamed") for each in run(rng, [1])]
    assert gate.across(archive(run(rng, [1])), archive(new)).counts == {
        "matched": 1,
        "added": 0,
        "missing": 0,
    }


def test_an_unranked_time_is_never_faster(rng):
    old, (fast, same) = run(rng, [1, 1]), run(rng, [0.1, 1])
    result = gate.across(archive(old), archive([changed(fast, unranked="It changes its inputs."), same]))
    assert verdicts(result)[0] == "inconclusive"
    assert result.judgements[0] in result.doubtful


def test_by_pairs_only_contenders_that_differ_in_that_key(rng):
    times = {("tf", "old"): 1, ("tf", "new"): 1, ("jax", "old"): 2, ("jax", "new"): 3}
    records = [
        record("conv", {"backend": backend, "python": python}, samples(rng, seconds, 0.002))
        for (backend, python), seconds in times.items()
    ]
    result = gate.within(archive(records), "python")
    assert [each.ratio for each in result.judgements] == pytest.approx([1, 1.5], rel=0.01)
    with pytest.raises(ConfigError, match="Did you mean 'python'"):
        gate.within(archive(records), "pyton")


def test_an_excluded_rival_passes_and_a_lost_one_does_not(rng):
    records = run(rng, [1, 1], "a") + run(rng, [1], "b")
    assert gate.within(archive(records), "tag").outcome is Outcome.PASSED
    assert gate.within(archive(records, cases=4), "tag").outcome is Outcome.REGRESSED


def test_strict_refuses_an_unfinished_sweep(rng):
    unfinished = archive(run(rng, [1], "a", noise=0.001) + run(rng, [1], "b", noise=0.001), cases=4)
    assert gate.within(unfinished, "tag", strict=True).outcome is Outcome.UNDECIDED


def test_each_backend_has_its_own_first_value_of_compile(rng):
    times = {("tf", "graph"): 1, ("tf", "jit"): 1, ("torch", "eager"): 1, ("torch", "jit"): 10}
    records = [
        record("conv", {"backend": backend, "compile": how}, samples(rng, seconds, 0.002))
        for (backend, how), seconds in times.items()
    ]
    assert verdicts(gate.within(archive(records), "compile")) == ["same", "slower"]


@pytest.mark.parametrize("against", ["peers", "statistics"])
def test_peers_that_disagree_fail_the_gate(rng, against):
    a, b = run(rng, [1, 1], "a"), run(rng, [1, 1], "b")
    a[0], b[0] = (changed(r, status="mismatch", check={"against": against}) for r in (a[0], b[0]))
    assert gate.within(archive(a + b), "tag").outcome is Outcome.REGRESSED


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_the_output_gives_counts_drift_and_warnings(rng, tmp_path, capsys, form):
    old = save(tmp_path / "old", run(rng, [1, 1, 1]))
    other = ENVIRONMENT | {"cpu": {"model": "Another CPU"}}
    new = save(tmp_path / "new", run(rng, [1, 2], machine=1.1, noise=0), other)
    assert command("compare", old, new, "--format", form) == 3
    text = " ".join(capsys.readouterr().out.split())
    for expected in [
        "2 matched, 0 added, 1 missing",
        "not timed together",
        "the machine's speed changed by +",
        "The hardware differs (CPU: Simulated CPU, then Another CPU",
        "smallest slowdown that could have shown",
        "Regression: 1 gone, 1 slower.",
    ]:
        assert expected in text


def test_json_is_strict_even_where_two_processes_say_nothing(rng, tmp_path, capsys):
    records = [r for tag in "ab" for r in run(rng, [1] * 200, tag, noise=0.3, processes=2)]
    folder = save(tmp_path / "a", records)
    assert command("compare", folder, "--by", "tag", "--strict", "--format", "json") == 4
    document = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (document["outcome"], document["matched"], len(document["cases"])) == ("undecided", 200, 200)
    assert command("compare", folder, "--by", "tag") == 0
    assert "over 100×" in capsys.readouterr().out


def test_an_empty_baseline_is_refused_with_the_counts(rng, tmp_path, capsys):
    assert command("compare", save(tmp_path / "old", []), save(tmp_path / "new", run(rng, [1]))) == 2
    assert "0 matched, 1 added, 0 missing" in capsys.readouterr().out


@pytest.mark.parametrize(("threshold", "status"), [("5%", 3), ("0.05", 3), ("30%", 0)])
def test_threshold(rng, tmp_path, threshold, status):
    folder = save(tmp_path / "a", run(rng, [1], "a") + run(rng, [1.2], "b"))
    assert command("compare", folder, "--by", "tag", "--threshold", threshold) == status


@pytest.mark.parametrize("threshold", ["5", "-1%", "nan", "inf%", "much"])
def test_a_threshold_that_would_switch_the_gate_off_is_refused(capsys, threshold):
    with pytest.raises(SystemExit, match="2"):
        command("compare", "old", "new", f"--threshold={threshold}")
    assert "5% or 0.05" in capsys.readouterr().err


@pytest.mark.parametrize("argv", [["one"], ["old", "new", "--by", "tag"]])
def test_it_takes_two_archives_or_a_key(argv):
    with pytest.raises(ConfigError, match="OLD NEW"):
        command("compare", *argv)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (({}, {"env_set": {"A": "1", "B": "1"}}), ({}, {"env_set": {"A": "2", "B": "1"}}), "A"),
        # An archive of an earlier release has no `env_set`.
        (({}, {}), ({}, {"env_set": {"A": "2"}}), "A"),
        (({"OMP_PLACES": "cores"}, {}), ({}, {"env_set": None}), "OMP_PLACES"),
        (({"OMP_PLACES": "cores"}, {"env_set": None}), ({}, {"env_set": {"OMP_PLACES": "cores"}}), None),
    ],
)
def test_variables_that_differ_between_two_runs_are_named(rng, old, new, named):
    (timed,) = run(rng, [1])
    sides = (
        archive([timed.model_copy(update={"settings": settings})], ENVIRONMENT | {"variables": shell})
        for shell, settings in (old, new)
    )
    warning = f"These environment variables differ between the two runs: {named}."
    assert gate.across(*sides).warnings == ((warning,) if named else ())


def test_the_table_says_why_a_paired_change_is_not_new_over_old(rng, tmp_path, capsys):
    sides = [({"backend": "tf", "python": each}, 1e-3) for each in (None, "new")]
    folder = save(tmp_path / "a", comparison(rng, "conv", sides))
    assert command("compare", folder, "--by", "python") == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "The baseline (old) is this python" in text and "can differ from new / old" in text
    assert command("compare", folder, folder) == 0
    assert "in turns" not in capsys.readouterr().out
