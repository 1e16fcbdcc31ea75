"""The cache of builds."""

import errno
import shutil
import threading
import time

import pytest

from mlbench.core import builds
from mlbench.worker import Failure


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setenv("MLBENCH_CACHE", str(tmp_path / "cache"))

    def make():
        make.calls += 1
        time.sleep(0.05)
        (folder := tmp_path / f"made{make.calls}").mkdir()
        (folder / "model").write_text("weights")
        return folder, {"number": make.calls}

    make.calls = 0
    return make


def test_a_recipe_is_built_once_even_by_several_at_a_time(make):
    threads = [threading.Thread(target=builds.cached, args=(["a"], make)) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert [builds.cached([recipe], make).facts["number"] for recipe in "aba"] == [1, 2, 1]


@pytest.mark.parametrize(("name", "content"), [("model", "wei"), ("model", None), (builds.MANIFEST, "{")])
def test_one_that_is_cut_short_is_built_anew(name, content, make):
    path = builds.cached("a", make).folder / name
    path.write_text(content) if content else path.unlink()
    again = builds.cached("a", make)
    assert (again.facts["number"], again.paths[0].read_text()) == (2, "weights")


def test_only_a_changed_one_is_dropped(make):
    build = builds.cached("a", make)
    assert not build.drop_if_changed()
    time.sleep(0.02)
    build.paths[0].write_text("WEIGHTS")
    assert build.drop_if_changed() and not build.folder.exists()


def test_a_full_disk_gets_a_message_and_leaves_nothing_behind(make, monkeypatch):
    def full(source, target):
        target.write_text("wei")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(Failure, match=r"No space left.*MLBENCH_CACHE"):
        patch.setattr(shutil, "move", full)
        builds.cached("a", make)
    assert [path for path in builds.cache_folder().iterdir() if path.suffix != ".lock"] == []
    assert builds.cached("a", make).paths[0].read_text() == "weights"
