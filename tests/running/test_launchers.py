import os
import signal
import socket

import psutil
import pytest

from tests.user import eventually

SWEEP = ("+experiment=two", "backend=scripted", "measure=quick")


def ids(records):
    return sorted(record["id"] for record in records)


@pytest.mark.parametrize(
    "launcher", [["joblib", "hydra.launcher.n_jobs=2"], ["submitit_local"]], ids=lambda x: x[0]
)
def test_a_launcher_gives_one_archive_with_the_ids_of_a_local_run(user, launcher):
    sweep = (*SWEEP, "tag=ms3,ms6")
    spread = user.sweeps(*sweep, f"hydra/launcher={launcher[0]}", *launcher[1:], out="spread out")
    assert len({event["server"] for event in user.events()}) == 2
    assert ids(spread) == ids(user.sweeps(*sweep))
    assert {record["node"] for record in spread} == {socket.gethostname()}
    assert [r["ratio"]["value"] for r in spread if r["settings"]["tag"] == "ms6"] == pytest.approx([2, 2])
    assert not (user.folder / "multirun").exists()


def test_a_lost_job_leaves_missing_cases_that_resume_completes(user):
    user.variables["TMPDIR"] = str(user.folder)
    # Otherwise submitit waits 15 seconds for a lost job's result to appear.
    impatient = user.write("site/sitecustomize.py", "import submitit\nsubmitit.Job._results_timeout_s = 1\n")
    usual = user.variables["PYTHONPATH"]
    user.variables["PYTHONPATH"] = f"{impatient.parent}{os.pathsep}{usual}"
    stall = user.write("stall", "")
    controller = user.start(*SWEEP, "tag=stalls", "hydra/launcher=submitit_local", "out=out")
    try:
        eventually(lambda: user.events("hanging"))
        job = psutil.Process(user.events("hanging")[0]["server"]).ppid()
        os.kill(job, signal.SIGKILL)
        printed = "".join(controller.communicate(timeout=300))
    finally:
        controller.kill()
    assert controller.returncode == 1
    assert "A job failed" in printed
    assert [record["benchmark"] for record in user.records()] == ["small"]

    stall.unlink()
    user.variables["PYTHONPATH"] = usual
    user.types("resume", "out", "hydra/launcher=joblib")
    assert [record["benchmark"] for record in user.records()] == ["small", "large"]


def test_two_commands_never_time_at_once(user):
    user.variables["TMPDIR"] = str(user.folder)
    first = user.start("+experiment=tiny", "backend=scripted", "tag=hangs", "out=first")
    try:
        eventually(lambda: user.events("hanging"))
        second = user.start("+experiment=tiny", "backend=scripted", "measure=quick", "tag=ms3", "out=second")
        try:
            assert "Waiting for another mlbench" in second.stderr.readline()
            assert [event["tag"] for event in user.events("start")] == ["hangs"]
            first.kill()
            second.communicate(timeout=120)
        finally:
            second.kill()
    finally:
        first.kill()
        first.communicate()
    assert [record["status"] for record in user.records("second")] == ["ok"]
