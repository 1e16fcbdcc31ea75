"""Commands that are killed while they write, or whose output nobody reads."""

import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import mlbench
from mlbench.errors import ConfigError
from mlbench.results import packing, writing
from tests.reporting.simulate import comparison, save

# A command that is sent a signal as soon as one file has gone into the zip.
KILLED_WHILE_PACKING = """if True:
    import os, sys, zipfile
    from mlbench.cli.main import main

    write = zipfile.ZipFile.write
    zipfile.ZipFile.write = lambda *args: (write(*args), os.kill(os.getpid(), int(sys.argv[1])))
    sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture
def slower(tmp_path):
    """An archive in which tag=b takes twice the time of tag=a."""
    sides = [({"backend": "tf", "tag": tag}, seconds) for tag, seconds in (("a", 1), ("b", 2))]
    save(tmp_path / "slower", comparison(np.random.default_rng(0), "conv", sides))
    return tmp_path / "slower"


def unread(user, *words, **streams):
    """Run a command whose reader has gone, for both streams unless `streams` says otherwise."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        command = [sys.executable, "-m", "mlbench", *map(str, words)]
        streams = {"stdout": pipe, "stderr": pipe} | streams
        return subprocess.run(command, cwd=user.folder, env=os.environ | user.variables, **streams)


def test_a_sweep_finishes_when_nobody_reads_it(user):
    words = "run", "+experiment=two", "backend=scripted", "measure=quick", "tag=ms3", "out=out"
    assert unread(user, *words).returncode == 0
    assert [record["status"] for record in user.records()] == ["ok", "ok"]


@pytest.mark.parametrize("form", ["table", "json"])
def test_the_gate_keeps_its_status_when_nobody_reads_it(user, slower, form):
    done = unread(user, "compare", slower, "--by", "tag", "--format", form, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (3, b"")


@pytest.mark.parametrize(("word", "status"), [("--help", 0), ("no_such_command", 2)])
def test_help_and_errors_keep_theirs(user, word, status):
    assert unread(user, word).returncode == status


def test_output_that_is_lost_to_a_full_disk_is_an_error(user):
    with open("/dev/full", "wb") as full:
        done = unread(user, "--help", stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "mlbench: cannot write the output: No space left on device. Send it elsewhere.\n"


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 130)])
def test_a_kill_during_pack_leaves_no_file_under_its_name(slower, how, status):
    target = slower / "inside.zip"
    command = [sys.executable, "-c", KILLED_WHILE_PACKING, str(int(how)), "pack", slower, "-o", target]
    assert subprocess.run(command, capture_output=True).returncode == status
    assert not target.exists()
    assert len(list(slower.glob("*.partial"))) == (how == signal.SIGKILL)
    with zipfile.ZipFile(packing.pack(mlbench.load(slower), target)) as packed:
        assert packed.namelist() == ["environment.json", "manifest.json", "results.jsonl"]
    assert not list(slower.glob("*.partial"))


def test_a_file_that_appears_during_pack_is_kept(slower, monkeypatch):
    target = slower.with_name("taken.zip")
    monkeypatch.setattr(zipfile.ZipFile, "write", lambda *_: target.write_text("mine"))
    with pytest.raises(ConfigError, match="exists already"):
        packing.pack(mlbench.load(slower), target)
    assert target.read_text() == "mine"


def test_a_folder_that_is_half_unpacked_has_no_manifest(slower, monkeypatch):
    packed, folder, opened = (
        packing.pack(mlbench.load(slower)),
        slower.with_name("half"),
        zipfile.ZipFile.open,
    )

    def interrupted(file, member, **options):
        if member.filename == "results.jsonl":
            raise KeyboardInterrupt
        return opened(file, member, **options)

    monkeypatch.setattr(zipfile.ZipFile, "open", interrupted)
    with pytest.raises(KeyboardInterrupt):
        packing.unpack(packed, folder)
    assert [path.name for path in folder.iterdir()] == ["environment.json"]


def test_a_file_has_its_old_text_until_the_new_one_is_whole(tmp_path):
    writing.replace(path := tmp_path / "plan.json", "old")
    with writing.whole(path) as partial:
        partial.write_text("new")
        assert path.read_text() == "old\n"
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("plan.json", "new")]
