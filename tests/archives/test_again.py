import json
import shutil
import signal
import zipfile

import pytest

import mlbench
from tests.user import User, by_tag, eventually

QUICK = ("backend=scripted", "measure=quick")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("finished"))
    user.sweeps("+experiment=two", *QUICK, "tag=ms3,ms6")
    return user.folder


@pytest.fixture
def owner(finished, user):
    """A user who has a finished archive in `out`."""
    shutil.copytree(finished / "out", user.folder / "out")
    return user


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def drop_last_comparison(user):
    results = user.folder / "out/results.jsonl"
    results.write_text("".join(results.read_text().splitlines(keepends=True)[:2]))
    return results


def test_a_killed_sweep_resumes_to_one_record_per_case(user):
    user.variables["TMPDIR"] = str(user.folder)
    stall = user.write("stall", "")
    controller = user.start("+experiment=two", *QUICK, "tag=fine,stalls", "out=out")
    try:
        eventually(lambda: user.events("hanging"))
        assert "still writing" in user.types("resume", "out", status=2)
    finally:
        controller.send_signal(signal.SIGKILL)
        controller.communicate()
    results = user.folder / "out/results.jsonl"
    before = results.read_bytes()
    assert [record["benchmark"] for record in user.records()] == ["small"] * 2
    stall.unlink()
    shutil.rmtree(user.folder / "conf")

    user.types("resume", "out")
    assert results.read_bytes().startswith(before)
    assert len({record["id"] for record in user.records()}) == len(user.records()) == 4


def test_a_torn_last_line_counts_as_not_done(owner):
    results = owner.folder / "out/results.jsonl"
    torn = results.read_bytes()[:-40]
    results.write_bytes(torn)
    assert "line 4" in owner.types("show", "out")
    owner.types("resume", "out")
    assert results.read_bytes().startswith(torn + b"\n")
    assert [record.attempt for record in mlbench.load(results.parent).records] == [1, 1, 2, 2]


def test_failures_are_run_again_on_request_and_the_last_attempt_counts(user):
    broken = user.write("broken", "")
    user.sweeps("+experiment=tiny", *QUICK, "tag=fine,flaky", status=1)
    broken.unlink()
    user.types("resume", "out", status=1)
    assert len(user.records()) == 2
    user.types("resume", "out", "--failed")
    assert [(record["status"], record["attempt"]) for record in user.records()] == [
        ("ok", 1),
        ("error", 1),
        ("ok", 2),
        ("ok", 2),
    ]
    assert [record.status for record in mlbench.load(user.folder / "out").records] == ["ok", "ok"]


def test_resume_refuses_another_framework_version(owner):
    before = drop_last_comparison(owner).read_bytes()
    edit(owner.folder / "out/environment.json", lambda then: then["packages"].update(numpy="1.0"))
    assert "numpy: 1.0 ->" in owner.types("resume", "out", status=2)
    assert (owner.folder / "out/results.jsonl").read_bytes() == before


def test_resume_refuses_another_hardware_model(owner):
    results = drop_last_comparison(owner)
    results.write_text("".join(json.dumps({**r, "hardware": "Z80"}) + "\n" for r in owner.records()))
    assert "timed on Z80" in owner.types("resume", "out", status=2)


def test_a_packed_archive_replays_alone_and_lists_what_differs(owner):
    edit(owner.folder / "out/environment.json", lambda then: then["packages"].update(rich="0.1"))
    before = owner.records()
    packed = owner.types("pack", "out").strip()
    shutil.rmtree(owner.folder / "out")
    shutil.rmtree(owner.folder / "conf")

    assert "packages.rich: 0.1 ->" in owner.types("replay", packed, "out=again")
    after = owner.records("again")
    assert [(r["id"], r["checksums"]) for r in after] == [(r["id"], r["checksums"]) for r in before]
    assert by_tag(after)["ms6"]["ratio"]["value"] == pytest.approx(2)
    assert list((owner.folder / "again/files").rglob("two.yaml"))
    owner.types("show", packed)


def test_a_replay_on_other_inputs_fails(owner):
    lines = (json.dumps({**record, "checksums": {"x": "0"}}) + "\n" for record in owner.records())
    (owner.folder / "out/results.jsonl").write_text("".join(lines))
    assert "did not get the inputs" in owner.types("replay", "out", "out=again", status=1)


def test_a_changed_copy_is_not_replayed(owner):
    (copy,) = (owner.folder / "out/files").rglob("two.yaml")
    copy.write_text("changed")
    assert "two.yaml" in owner.types("replay", "out", "out=again", status=2)
    assert not (owner.folder / "again").exists()


def test_a_packed_archive_resumes_into_a_folder(owner):
    drop_last_comparison(owner)
    owner.types("pack", "out", "-o", "half.zip")
    owner.types("resume", "half.zip", "out=whole")
    assert len(owner.records("whole")) == 4
    assert "exists already" in owner.types("pack", "out", "-o", "half.zip", status=2)


@pytest.mark.parametrize("name", ["../escaped", "logs/../../escaped", "{folder}/escaped"])
def test_a_packed_archive_cannot_write_outside_its_folder(owner, name):
    from mlbench.results.packing import pack, unpack

    packed = pack(mlbench.load(owner.folder / "out"))
    with zipfile.ZipFile(packed, "a") as file:
        file.writestr(name.format(folder=owner.folder), "text")
    with pytest.raises(mlbench.ConfigError, match="outside its folder"):
        unpack(packed, owner.folder / "unpacked")
    assert not (owner.folder / "escaped").exists()
    assert not (owner.folder / "unpacked").exists()


def test_a_newer_format_asks_for_an_upgrade(owner):
    edit(owner.folder / "out/manifest.json", lambda manifest: manifest.update(format=99))
    assert "Upgrade mlbench" in owner.types("show", "out", status=2)


@pytest.mark.parametrize("name", ["manifest.json", "environment.json", "plan.json"])
def test_what_is_intact_still_shows(owner, name):
    (owner.folder / "out" / name).write_bytes(b'{"form\xff')
    assert len(mlbench.load(owner.folder / "out").records) == 4
    assert "large" in owner.types("show", "out")


def test_resume_refuses_another_number_of_cpus(owner):
    results = drop_last_comparison(owner)
    lines = (json.dumps({**r, "cpus": 999}) + "\n" for r in owner.records())
    results.write_text("".join(lines))
    assert "timed on 999 CPUs" in owner.types("resume", "out", status=2)


def test_code_that_is_edited_during_a_sweep_gives_no_time_and_resumes_from_its_copy(user):
    user.write(
        "kernel.py",
        """
        import pathlib

        def double(x):
            pathlib.Path("kernel.py").write_text("def double(x): return x")
            return 2 * x
        """,
    )
    user.write(
        "conf/experiment/mine.yaml",
        "benchmarks: {mine: {function: {numpy: 'kernel.py:double'}, inputs: {x: [4]}}}",
    )
    assert user.sweeps("+experiment=mine", "measure=quick", status=1) == []
    assert "kernel.py changed during the sweep" in user.printed
    shutil.rmtree(user.folder / "out/logs")
    assert "files/kernel.py" in user.types("resume", "out")
    assert [record["status"] for record in user.records()] == ["ok"]
