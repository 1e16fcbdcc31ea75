import json
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import mlbench
from mlbench.core.plan import Plan
from mlbench.results import writing

QUICK = ("+experiment=tiny", "backend=scripted", "measure=quick", "tag=ms3")
EMPTY = Plan(overrides=(), comparisons=())


def test_simultaneous_launches_get_an_archive_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as threads:
        folders = set(threads.map(lambda _: writing.create(None, EMPTY, {}, {}), range(8)))
    assert len(folders) == 8
    assert {folder.parent for folder in folders} == {tmp_path / "outputs"}


def test_a_folder_that_holds_anything_is_never_overwritten(user):
    notes = user.write("out/notes.txt", "mine")
    assert "never overwritten" in user.types(*QUICK, "out=out", status=2)
    assert list(notes.parent.iterdir()) == [notes]


def test_an_out_that_cannot_be_written_is_a_clear_error(user):
    # Permissions do not stop root, but nobody can make a folder here.
    printed = user.types(*QUICK, "out=/sys/mlbench-out", status=2)
    assert "cannot write to /sys/mlbench-out" in printed


def test_a_full_disk_leaves_earlier_records_whole(user):
    limit = 24_000

    def fill_up():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    user.variables["PYTHONDONTWRITEBYTECODE"] = "1"
    printed = user.types(*QUICK, "seed=range(0,14)", "out=out", status=1, preexec_fn=fill_up)
    assert "mlbench resume" in printed
    archive = mlbench.load(user.folder / "out")
    assert 0 < len(archive.records) < 14
    assert archive.problems == ()


def test_the_environment_has_versions_and_no_secrets(user):
    user.variables |= {"OMP_PROC_BIND": "false", "MY_PASSWORD": "hunter2", "MKL_API_TOKEN": "hunter2"}
    (record,) = user.sweeps(*QUICK)
    archive = user.folder / "out"
    environment = json.loads((archive / "environment.json").read_text())
    assert environment["variables"]["OMP_PROC_BIND"] == "false"
    assert environment["packages"]["numpy"] == record["versions"]["numpy"]
    assert environment["command"][:2] == ["mlbench", "+experiment=tiny"]
    assert not any(b"hunter2" in path.read_bytes() for path in archive.rglob("*") if path.is_file())
    requirements = (archive / "requirements.txt").read_text().splitlines()
    assert f"numpy=={record['versions']['numpy']}" in requirements
    assert not any(line.startswith("mlbench==") for line in requirements)


def test_python_runs_a_sweep_as_the_command_line_does(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    archive = mlbench.run(["+experiment=tiny", "backend=numpy", "measure=quick", "-m"])
    assert [record.status for record in archive.records] == ["ok"]
    assert mlbench.load(archive.path).records == archive.records
    assert os.getcwd() == str(user.folder)
    with pytest.raises(mlbench.ConfigError, match="numpy"):
        mlbench.run(["+experiment=tiny", "backend=numpi"])
