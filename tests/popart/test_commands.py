"""What a user sees with the SDK, without it, and with PyPI's unrelated `popart`."""

import fcntl

import pytest

from mlbench.cli import doctor
from mlbench.engine.host import noise
from mlbench.planning.comparisons import make_comparison
from mlbench.settings import Measure, Options
from tests.harness import check, definition
from tests.popart.sdk import DOUBLE, interpreter
from tests.user import command

CHAIN = "benchmarks: {chain: {model: multi_shard, args: {hidden_size: 4}}}"


@pytest.fixture
def namesake(user):
    return user.write("other/popart/__init__.py", "def paint(): ...").parents[1]


def test_without_the_sdk_it_is_unavailable(user):
    (record,) = user.sweeps("+experiment=tiny", "backend=popart", "measure=quick", status=1)
    assert record["status"] == "unavailable"
    assert "Poplar SDK" in record["reason"] and "pip install" not in record["reason"]


def test_a_namesake_is_unavailable_and_not_among_all(user, namesake, monkeypatch, capsys):
    user.variables["PYTHONPATH"] = str(namesake)
    monkeypatch.setenv("PYTHONPATH", str(namesake))
    # It goes on to measure the machine's noise, which tests/running/test_doctor.py waits for in full.
    brief = Options(measure=Measure(seconds=0.02, processes=2, max_processes=2, warmup_seconds=0))
    monkeypatch.setattr(doctor, "make_comparison", lambda *given: make_comparison(*given[:2], brief))
    monkeypatch.setattr(noise, "WATCH_SECONDS", 0.2)
    assert command("doctor", "popart") == 0
    printed = capsys.readouterr().out
    assert "unavailable" in printed and "is not Graphcore's" in printed
    assert "never been run on an IPU" in printed
    assert "popart" not in user.types("plan", "+experiment=tiny", "device=ipu")


def test_an_sdk_for_another_python_is_unavailable(tmp_path):
    (tmp_path / "popart.py").write_text("raise RuntimeError(\"No module named 'popart_core'\")")
    written = definition("relu", {"x": (2,)})
    outcome = check(written, "popart", interpreter=interpreter(tmp_path, tmp_path), device="ipu")
    assert (outcome.status, "python=" in outcome.reason) == ("unavailable", True)


def test_with_the_sdk_it_waits_for_device_ipu(user):
    user.variables["PYTHONPATH"] = str(DOUBLE)
    (record,) = user.sweeps("+experiment=tiny", "backend=popart", "measure=quick", status=1)
    assert (record["status"], "use device=ipu" in record["reason"]) == ("unsupported", True)
    assert "popart" not in user.types("plan", "+experiment=tiny")


def test_contenders_that_need_the_same_ipus_alternate_and_leave_reports(user):
    user.write("conf/experiment/chain.yaml", CHAIN)
    user.variables = {
        "PYTHONPATH": str(DOUBLE),
        "POPART_DOUBLE_IPUS": "2",
        "POPART_DOUBLE_RACK": str(user.folder),
    }
    overrides = ["device=ipu", "mode=train", "shards=1,2", "ipu.report=true"]
    records = user.sweeps("+experiment=chain", *overrides, "measure=quick", "measure.processes=2")
    assert [(r["backend"], r["status"], r["interleaved"]) for r in records] == [("popart", "ok", False)] * 2
    assert records[1]["details"]["shard 1"].endswith("to loss")
    for record in records:
        reports = user.folder / "out" / record["details"]["reports"]
        assert (reports / "summary.txt").read_text() and (reports / "training/profile.pop").exists()


def test_ipus_that_someone_else_holds_are_unavailable(tmp_path):
    python = interpreter(tmp_path, ipus=1, rack=tmp_path)
    with open(tmp_path / "0", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        outcome = check(definition("relu", {"x": (2,)}), "popart", interpreter=python, device="ipu")
    assert (outcome.status, "in use" in outcome.reason) == ("unavailable", True)
