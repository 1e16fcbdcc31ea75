"""What a third party's plugin gets: its own settings, and refusals of those that it does not list."""

import json
import re

import pytest

from mlbench.worker import Settings
from tests.harness import ROOT
from tests.user import TINY

MANUAL = (ROOT / "docs/reference/backends.md").read_text()
(BACKEND,) = re.findall(r"^```python\n(.*?)^```", MANUAL, re.M | re.S)
(GROUP,) = re.findall(r"^```py\n(.*?)^```", MANUAL, re.M | re.S)
TUNED = """
Mine.setting_groups = (Tuning,)
MineRuntime.read_back = lambda self: {"applied": self.settings.group(Tuning).block}
"""
# As the first release had a plugin claim settings, and read them.
OLDER = """
Mine.special = ("onednn", "ipu")
MineRuntime.read_back = lambda self: {
    "applied": [self.settings.onednn, self.settings.ipu.replicas, self.job.payload["optimizer"]["name"]]
}
"""
QUICK = ("+experiment=tiny", "measure=quick")


def install(user, source):
    user.write("plugin/mlbench_mine/__init__.py", source)
    user.write("plugin/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    user.write(
        "plugin/mine-1.dist-info/entry_points.txt", "[mlbench.backends]\nmine = mlbench_mine:backend\n"
    )
    user.variables["PYTHONPATH"] = str(user.folder / "plugin")


def test_the_example_backend_runs_and_refuses_what_it_does_not_list(user):
    install(user, BACKEND)
    records = user.sweeps(*QUICK, "backend=mine", "onednn=null,true", "ipu.replicas=1,2")
    assert [record["status"] for record in records] == ["ok", *["unsupported"] * 3]
    assert records[0]["check"]["against"] == "reference"
    assert {record["reason"].split()[3] for record in records[1:]} == {"onednn", "ipu"}


def test_its_own_settings_are_swept_recorded_and_refused_by_others(user):
    before = user.types("plan", "+experiment=tiny", "backend=numpy")
    install(user, BACKEND + GROUP + TUNED)
    assert user.types("plan", "+experiment=tiny", "backend=numpy") == before
    user.write("plugin/mlbench_mine/conf/tuning/wide.yaml", "block: 512")
    records = user.sweeps(*QUICK, "backend=mine,numpy", "tuning=default,wide")
    found = [(r["contender"]["tuning.block"], r["settings"].get("applied"), r["reason"]) for r in records]
    refused = "numpy has no tuning setting; leave it at its default"
    assert found == [(64, 64, None), (512, 512, None), (64, None, None), (512, None, refused)]
    assert "greater than 0" in user.types("plan", "+experiment=tiny", "tuning.block=0", status=2)
    assert json.loads(user.types("schema"))["properties"]["tuning.block"]["description"] == "Rows per block."


@pytest.mark.parametrize("section", ["params: {tuning: {rows: 3}}", "matrix: {tuning: [{rows: 3}]}"])
def test_an_own_name_wins_over_a_plugins_group(user, section):
    install(user, BACKEND + GROUP + TUNED)
    user.write(
        "conf/experiment/own.yaml", section + "\nbenchmarks: {relu: {op: relu, inputs: {x: [tuning.rows]}}}"
    )
    assert "x=5" in user.types("plan", "+experiment=own", "backend=mine", "tuning.rows=5")


def test_a_plugin_of_the_first_release_still_gets_its_special_settings(user):
    install(user, BACKEND + OLDER)
    (record,) = user.sweeps(*QUICK, "backend=mine", "onednn=true", "ipu.replicas=2")
    assert record["settings"]["applied"] == [True, 2, "sgd"]
    assert Settings("mine").ipu == Settings("mine", groups={"ipu": {"replicas": 1}}).ipu


def test_experiments_from_a_config_dir_inside_a_plugin_are_archived(user):
    install(user, BACKEND)
    user.write("plugin/mlbench_mine/conf/experiment/theirs.yaml", TINY)
    user.sweeps("--config-dir", "plugin/mlbench_mine/conf", "+experiment=theirs", "backend=mine", QUICK[1])
    assert list((user.folder / "out").rglob("theirs.yaml"))


def test_a_broken_plugin_stops_only_those_who_ask_for_it(user):
    install(user, "raise ImportError('it is broken')")
    assert "1 case" in user.types("plan", "+experiment=tiny", "backend=numpy")
    assert "it is broken" in user.types("plan", "+experiment=tiny", "backend=mine", status=2)


def test_a_part_that_lacks_a_member_is_named(user):
    install(user, BACKEND + 'Mine.modes, Mine.operators = ("infer", "train"), None')
    user.write("plugin/mlbench_mine/training.py", "trainer = None")
    user.write("conf/experiment/one.yaml", "benchmarks: {abs: {op: abs, inputs: {x: [4]}}}")
    (record,) = user.sweeps("+experiment=one", "backend=mine", "mode=train", status=1)
    assert (
        record["reason"]
        == "mlbench_mine.training does not implement TrainingPart: it lacks mean_squared_error"
    )
