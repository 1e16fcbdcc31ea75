import json

import numpy as np
import pytest

import mlbench
from mlbench.config.sweep import plan
from tests.gate.test_gate import run
from tests.reporting.simulate import save
from tests.user import command


def test_a_mapping_runs_silently_and_the_archive_gets_its_file(capfd):
    experiment = {
        "measure": "quick",
        "benchmarks": {"small": {"op": "relu", "inputs": {"x": (np.int64(4),)}}},
    }
    archive = mlbench.run(experiment, ["backend=numpy", "tag=a,b"], name="mine")
    assert capfd.readouterr() == ("", "")
    assert [(record.experiment, record.status) for record in archive.records] == [("mine", "ok")] * 2
    again = plan(["+experiment=mine"], [archive.path / "conf"]).plan
    assert [case.id for case in again.cases] == [record.id for record in archive.records]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["backend=numpy"], "a list of words"),
        ([{}, {"backend": "numpy"}], "a list of words"),
        ([{"benchmarks": {"b": {"function": {"numpy": abs}}}}], "b.function.numpy: .* mlbench.benchmark"),
    ],
)
def test_run_names_a_mistake(arguments, message):
    with pytest.raises(mlbench.ConfigError, match=message):
        mlbench.run(*arguments)


def saved(folder, seconds, **how):
    rng = np.random.default_rng(0)
    save(folder, run(rng, [1], "a", **how) + run(rng, [seconds], "b", **how))
    return folder


def test_the_result_has_the_fields_and_the_table_of_the_command(tmp_path, capfd):
    path = saved(tmp_path / "a", 1.5)
    result = mlbench.compare(mlbench.load(path), by="tag", threshold="10%", metric=["time"])
    assert command("compare", str(path), "--by=tag", "--threshold=10%", "--format=json") == 3
    document = json.loads(capfd.readouterr().out)
    assert {key: getattr(result, key) for key in document} == document
    command("compare", str(path), "--by=tag", "--threshold=10%")
    assert capfd.readouterr().out == f"{result}\n"


@pytest.mark.parametrize(
    ("seconds", "how", "options", "outcome"),
    [
        (1.0, {}, {}, "passed"),
        (1.5, {}, {}, "regressed"),
        (1.5, {}, {"threshold": 0.9}, "passed"),
        (1.0, {"processes": 1}, {}, "refused"),
        (1.0, {"noise": 0.3}, {"strict": True}, "undecided"),
    ],
)
def test_only_a_pass_is_true_and_the_rest_show_their_table(tmp_path, capsys, seconds, how, options, outcome):
    result = mlbench.compare(saved(tmp_path / "a", seconds, **how), by="tag", **options)
    assert (result.outcome, bool(result)) == (outcome, outcome == "passed")
    assert capsys.readouterr().err == ("" if outcome == "passed" else f"{result}\n")
    assert result.conclusion in repr(result)


def test_two_archives(tmp_path):
    old, new = saved(tmp_path / "old", 1), saved(tmp_path / "new", 2)
    assert not mlbench.compare(old, str(new))
    assert mlbench.compare(new, old)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "two archives, or one and a key"),
        ({"new": "a", "by": "tag"}, "two archives, or one and a key"),
        ({"new": 3}, "an archive or its path"),
        ({"by": "tags"}, "Did you mean 'tag'"),
        ({"by": "tag", "threshold": 5}, "not a threshold"),
        ({"by": "tag", "metric": []}, "not a metric"),
        ({"by": "tag", "strict": "false"}, "True or False"),
    ],
)
def test_compare_refuses_what_would_switch_the_gate_off(tmp_path, options, message):
    with pytest.raises(mlbench.ConfigError, match=message):
        mlbench.compare(saved(tmp_path / "a", 1), **options)
