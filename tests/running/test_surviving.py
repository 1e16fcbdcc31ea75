import signal
import tempfile

import psutil
import pytest

from mlbench.engine.workers.pool import Pool
from tests.user import User, by_tag, eventually

SCRIPTED = ("backend=scripted", "measure.processes=2", "measure.seconds=0.1")
FATES = {
    "raises": ("error", "ValueError: the script said so"),
    "segfaults": ("crash", "signal 11"),
    "late": ("crash", "signal 11"),
    "exits": ("crash", "status 7"),
    "killed": ("oom", "memory"),
    "greedy": ("oom", "out of memory"),
    "garbled": ("error", "caf"),
    "wrong": ("mismatch", "output 0"),
    "stale": ("mismatch", "output 0"),
}


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def processes(user):
    return {event[key] for event in user.events() for key in ("pid", "server", "child") if key in event}


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("troubled"))
    user.sweeps("+experiment=two", *SCRIPTED, f"tag=fine,{','.join(FATES)},ms2", status=1)
    return user


@pytest.mark.parametrize("tag", FATES)
def test_a_failure_costs_one_record_and_is_never_ranked(troubled, tag):
    records = [record for record in troubled.records() if record["settings"]["tag"] == tag]
    status, words = FATES[tag]
    assert [record["status"] for record in records] == [status, status]
    for record in records:
        assert words in record["reason"]
        assert (record["seconds"], record["ratio"], record["samples"]) == (None, None, [])


def test_the_others_are_still_compared(troubled):
    ratios = [r["ratio"]["value"] for r in troubled.records() if r["settings"]["tag"] == "ms2"]
    assert ratios == pytest.approx([2, 2])
    assert all(record["interleaved"] for record in troubled.records())


def test_each_failure_is_shown_before_the_next_comparison_ends(troubled):
    progress = troubled.printed[troubled.printed.rindex("error small on scripted tag=raises") :]
    assert (
        progress.index("the script said so") < progress.index("11/22 cases") < progress.index("error large")
    )


def test_a_crash_leaves_its_stack_in_the_log(troubled):
    record = by_tag(troubled.records())["segfaults"]
    assert f"logs/{record['id']}.log" in record["reason"]
    assert "misbehave" in (troubled.folder / "out/logs" / f"{record['id']}.log").read_text()


def test_no_ratio_is_taken_to_a_failed_baseline(user):
    records = by_tag(user.sweeps("+experiment=tiny", *SCRIPTED, "tag=raises,ms1,ms2", status=1))
    assert records["ms2"]["status"] == "ok"
    assert [record["ratio"] for record in records.values()] == [None] * 3


def test_a_hang_times_out_and_its_suspended_rival_does_not(user):
    records = by_tag(user.sweeps("+experiment=tiny", *SCRIPTED, "tag=fine,hangs", "timeout=3", status=1))
    assert (records["fine"]["status"], records["hangs"]["status"]) == ("ok", "timeout")
    eventually(lambda: all(map(gone, processes(user))), seconds=10)


def test_a_log_keeps_its_start_and_a_crashs_last_words(user):
    records = by_tag(user.sweeps("+experiment=tiny", *SCRIPTED, "tag=fine,chatty,rants", status=1))
    assert [tag for tag, record in records.items() if "log" in record["notes"]] == ["chatty"]
    chatty, rants = (
        (user.folder / "out/logs" / f"{records[tag]['id']}.log").read_text() for tag in ("chatty", "rants")
    )
    assert max(len(chatty), len(rants)) < 1_000_000
    assert chatty.startswith("first words\n") and chatty.endswith("chatter\n")
    assert "Segmentation fault" in rants and "misbehave" in rants
    assert "chatter" not in user.printed
    assert len(user.printed) < 5000


def test_a_daemon_lives_as_long_as_its_worker_and_no_longer(user):
    records = user.sweeps("+experiment=tiny", *SCRIPTED, "tag=detaches,abandons", status=1)
    assert [record["status"] for record in records] == ["ok", "crash"]
    assert len(user.events("detached")) == 3
    assert all(map(gone, processes(user)))


def test_contenders_that_do_not_fit_together_alternate(user):
    records = by_tag(user.sweeps("+experiment=tiny", *SCRIPTED, "tag=ms2,crowded"))
    crowded = records["crowded"]
    assert (crowded["status"], crowded["interleaved"]) == ("ok", False)
    assert "alternated" in crowded["notes"]
    assert crowded["ratio"]["value"] == pytest.approx(0.5)


def test_a_slow_case_keeps_the_processes_that_its_timeout_allows(user):
    (record,) = user.sweeps(
        "+experiment=tiny", "backend=scripted", "tag=slow", "measure.processes=50", "timeout=6"
    )
    assert 2 <= len(record["samples"]) < 50
    assert "cut_short" in record["notes"]


@pytest.mark.parametrize(
    ("how", "start"),
    [(signal.SIGINT, "fork"), (signal.SIGTERM, "fork"), (signal.SIGKILL, "fork"), (signal.SIGKILL, "spawn")],
)
def test_no_process_outlives_the_controller(user, how, start, monkeypatch):
    user.variables |= {"MLBENCH_START": start, "TMPDIR": str(user.folder)}
    controller = user.start(
        "+experiment=tiny",
        *SCRIPTED,
        "tag=fine,hangs",
        "out=out",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        eventually(lambda: user.events("hanging"))
        (rival,) = (event["pid"] for event in user.events("start") if event["tag"] == "fine")
        eventually(lambda: psutil.Process(rival).status() == psutil.STATUS_STOPPED, seconds=10)
        controller.send_signal(how)
        _, printed = controller.communicate(timeout=60)
    finally:
        controller.kill()
    eventually(lambda: all(map(gone, processes(user))), seconds=10)
    if how != signal.SIGKILL:
        assert controller.returncode == 130
        assert "mlbench resume out" in printed
    else:
        assert list(user.folder.glob("mlbench-*"))
        monkeypatch.setattr(tempfile, "tempdir", str(user.folder))
        with Pool(user.folder / "logs"):
            pass
    assert not list(user.folder.glob("mlbench-*"))


def test_a_missing_framework_says_how_to_install_it(user):
    records = user.sweeps("+experiment=tiny", "backend=scripted,absent", "measure=quick", status=1)
    assert [record["status"] for record in records] == ["ok", "unavailable"]
    assert "-m pip install no-such-framework" in records[1]["reason"]


def test_unsupported_is_no_failure_unless_nothing_ran(user):
    records = user.sweeps("+experiment=tiny", "backend=scripted", "compile=eager,jit", "measure=quick")
    assert [record["status"] for record in records] == ["ok", "unsupported"]
    user.sweeps("+experiment=tiny", "backend=scripted", "compile=jit", status=1, out="none")
