"""`rev=`: each commit runs its own code, and the user's repository stays as it is."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from mlbench.config.sweep import plan
from mlbench.errors import ConfigError
from tests.user import User, command
from tests.versions import repos, wheels
from tests.versions.repos import BRIEF, commit, git, statuses, times

MINE = ("+experiment=mine", *BRIEF)
DRIVER = "import core\n\ndef f(x):\n    return core.f(x)\n"
# As setuptools' finder does, it answers for submodules too.
EDITABLE = """
import sys
from importlib.machinery import PathFinder

class Finder:
    def find_spec(self, name, path=None, target=None):
        *packages, _ = parts = name.split(".")
        return PathFinder.find_spec(name, ["/".join([{folder!r}, *packages])]) if parts[0] == "mine" else None

sys.meta_path.append(Finder())
"""


@pytest.fixture
def repo(user, monkeypatch):
    repos.start(user)
    monkeypatch.chdir(user.folder)
    return user


def cases(*overrides):
    return plan([*MINE, *overrides]).plan.cases


def test_each_commit_runs_its_own_code_and_nothing_is_touched(repo):
    right = commit(repo, {"kernel.py": DRIVER, "core.py": times(2)}, "Double [it]")
    # The reference is the working tree's, or this commit would pass against its own.
    commit(repo, {"core.py": times(3), "truth.py": times(3)})
    commit(repo, {"core.py": "def f(x:"})
    repo.write("truth.py", times(2))
    repo.write("core.py", times(2.0))
    git(repo.folder, "add", "core.py")
    before = repos.snapshot(repo.folder)
    # As inside a git hook.
    repo.variables["GIT_INDEX_FILE"] = str(repo.folder / ".git" / "index")
    records = repo.sweeps(*MINE, "rev=HEAD~2,HEAD^,main,.", status=1)
    assert statuses(records) == ["ok", "mismatch", "unavailable", "ok"]
    assert "SyntaxError" in records[2]["reason"]
    assert (records[0]["commit"]["hash"], records[0]["commit"]["subject"]) == (right, "Double [it]")
    assert [bool(record["commit"]["changes"]) for record in records] == [False, False, False, True]
    assert len({record["series"] for record in records}) == 1 and records[3]["ratio"]["checked"]
    assert repos.snapshot(repo.folder) == before


def test_a_later_benchmark_drives_older_code_and_its_data(repo):
    scale = "def f(x):\n    return float(open('scale.txt').read()) * float(open('weights.txt').read()) * x\n"
    repo.write("weights.txt", "1")
    commit(repo, {"other.py": ""})
    commit(repo, {"core.py": scale, "scale.txt": "3"})
    commit(repo, {"scale.txt": "2"})
    commit(repo, {"kernel.py": DRIVER})
    records = repo.sweeps(*MINE, "rev=HEAD~3..HEAD", status=1)
    assert statuses(records) == ["unavailable", "mismatch", "ok", "ok"]
    assert ["borrowed" in record["notes"] for record in records[2:]] == [True, False]
    assert [record["position"]["index"] for record in records] == [0, 1, 2, 3]


def test_a_commit_that_lacks_the_kernel_does_not_run_todays(repo):
    commit(repo, {"other.py": ""})
    commit(repo, {"kernel.py": times(2)})
    old, new = repo.sweeps(*MINE, "rev=HEAD^,HEAD", status=1)
    assert (old["status"], old["reason"], new["status"]) == (
        "unavailable",
        "the commit has no kernel.py; choose a `rev` that has that file",
        "ok",
    )


def test_a_path_into_the_working_tree_leads_to_the_commit_or_is_refused(repo):
    commit(repo, {"kernel.py": DRIVER, "lib/core.py": times(3)})
    commit(repo, {"kernel.py": f"import sys\nsys.path.insert(0, {str(repo.folder / 'lib')!r})\n{DRIVER}"})
    commit(repo, {"kernel.py": DRIVER, "lib/core.py": times(2)})
    repo.variables["PYTHONPATH"] += f":{repo.folder / 'lib'}"
    records = repo.sweeps(*MINE, "rev=HEAD~2..HEAD", status=1)
    assert statuses(records) == ["mismatch", "unavailable", "ok"]
    assert "from the working tree" in records[1]["reason"]


def test_an_editable_install_gives_the_commits_modules_and_no_later_ones(repo, tmp_path_factory):
    either = "try:\n    from mine.fast import f\nexcept ImportError:\n    from mine.slow import f\n"
    commit(repo, {"kernel.py": either, "lib/mine/__init__.py": "", "lib/mine/slow.py": times(3)})
    commit(repo, {"lib/mine/fast.py": times(2)})
    site = User(tmp_path_factory.mktemp("site"))
    site.write("sitecustomize.py", EDITABLE.format(folder=str(repo.folder / "lib")))
    repo.variables["PYTHONPATH"] += f":{site.folder}"
    assert statuses(repo.sweeps(*MINE, "rev=HEAD^,HEAD", status=1)) == ["mismatch", "ok"]


def test_a_project_in_a_subfolder_is_built_and_its_installed_copy_never_stands_in(repo, tmp_path_factory):
    source = "from widget.built import MILLISECONDS\n\ndef f(x):\n    return MILLISECONDS * x\n"
    project = {"pyproject.toml": wheels.PYPROJECT, "backend.py": wheels.BACKEND, "speed.txt": "2"}
    project["src/widget/__init__.py"] = source
    commit(
        repo,
        {f"python/{name}": text for name, text in project.items()} | {"kernel.py": "from widget import f"},
    )
    site = User(tmp_path_factory.mktemp("site-packages"))
    site.write("widget/__init__.py", times(3))
    repo.variables["PYTHONPATH"] += f":{site.folder}"
    assert statuses(repo.sweeps(*MINE, "rev=HEAD")) == ["ok"]
    (record,) = repo.sweeps(*MINE, "rev=HEAD", "rev_build=false", out="out2", status=1)
    assert record["status"] == "unavailable" and "installed copy" in record["reason"]
    repo.variables["CFLAGS"] = "-O0"
    repo.sweeps(*MINE, "rev=HEAD", out="out3")
    assert "Building the package" in repo.printed


def test_a_module_that_git_does_not_track_is_noted(repo):
    repo.write("core.py", times(2))
    commit(repo, {"kernel.py": DRIVER})
    (record,) = repo.sweeps(*MINE, "rev=HEAD")
    assert "core.py" in record["notes"]["untracked"]


def test_what_was_compiled_in_the_working_tree_is_not_lent(repo):
    repo.write("build/libfast.so", "")
    commit(repo, {"kernel.py": "open('build/libfast.so')\n" + times(2)})
    assert statuses(repo.sweeps(*MINE, "rev=HEAD,.", status=1)) == ["unavailable", "ok"]


def test_a_benchmark_without_the_users_code_says_so(repo):
    commit(repo, {"other.py": ""})
    (record,) = repo.sweeps("+experiment=tiny", *BRIEF, "rev=HEAD")
    assert "not_its_code" in record["notes"]
    commit(repo, {"other.py": "# More"})
    repo.sweeps(
        "+experiment=tiny",
        "backend=scripted",
        "measure=quick",
        "measure.processes=2",
        "rev=HEAD^,HEAD",
        out="out2",
    )
    printed = repo.types("compare", "out2", "--by", "rev", status=2)
    assert "None of the commit's code ran" in printed
    assert "Cannot judge: no case ran any of the commits' code" in printed


def test_a_submodule_and_a_working_directory_below_the_top(repo, tmp_path_factory):
    inner = User(tmp_path_factory.mktemp("inner"))
    repos.start(inner)
    commit(inner, {"core.py": times(3)})
    git(repo.folder, "submodule", "add", "--quiet", str(inner.folder), "bench/inner")
    commit(repo, {"bench/kernel.py": DRIVER.replace("import core", "from inner import core")})
    commit(inner, {"core.py": times(2)})
    git(repo.folder / "bench/inner", "pull", "--quiet")
    git(repo.folder, "commit", "--quiet", "--all", "--message", "Update it")
    below = User(repo.folder / "bench")
    below.write("conf/experiment/mine.yaml", repos.KERNEL)
    below.write("truth.py", times(2))
    assert statuses(below.sweeps(*MINE, "rev=HEAD^,HEAD", status=1)) == ["mismatch", "ok"]


def test_a_package_is_built_for_each_commit_and_for_the_working_tree(repo):
    repo.write("conf/experiment/mine.yaml", repos.KERNEL.replace("kernel.py", "src/widget/__init__.py"))
    source = "from widget.built import MILLISECONDS\n\ndef f(x):\n    return MILLISECONDS * x\n"
    project = {
        "pyproject.toml": wheels.PYPROJECT,
        "backend.py": wheels.BACKEND,
        "src/widget/__init__.py": source,
    }
    commit(repo, project | {"speed.txt": "2"})
    commit(repo, {"speed.txt": "fast"})
    commit(repo, {"speed.txt": "3"})
    repo.write("speed.txt", "2.0")
    # As an editable install would.
    repo.variables["PYTHONPATH"] += f":{repo.folder / 'src'}"
    before = repos.snapshot(repo.folder)
    records = repo.sweeps(*MINE, "rev=HEAD~2..HEAD,.", status=1)
    assert statuses(records) == ["ok", "unavailable", "mismatch", "ok"]
    assert "does not build" in records[1]["reason"] and "'fast'" in records[1]["reason"]
    assert repos.snapshot(repo.folder) == before
    (again,) = repo.sweeps(*MINE, "rev=HEAD~2", out="out2")
    assert "Building" not in repo.printed and again["id"] == records[0]["id"]
    (plain,) = repo.sweeps(*MINE, "rev=HEAD~2", "rev_build=false", out="out3", status=1)
    assert "widget.built" in plain["reason"]


def test_a_build_that_needs_an_installed_package_says_how_to_get_it(repo):
    project = {"pyproject.toml": wheels.PYPROJECT, "backend.py": f"import numpy\n{wheels.BACKEND}"}
    commit(repo, project | {"speed.txt": "2", "src/widget/__init__.py": "", "kernel.py": times(2)})
    (record,) = repo.sweeps(*MINE, "rev=HEAD", status=1)
    assert "UV_NO_BUILD_ISOLATION=1" in record["reason"]
    repo.variables["UV_NO_BUILD_ISOLATION"] = "1"
    assert statuses(repo.sweeps(*MINE, "rev=HEAD", out="out2")) == ["ok"]


def test_a_replay_runs_the_same_commits_in_another_clone(repo, tmp_path_factory):
    commit(repo, {"kernel.py": times(2)})
    commit(repo, {"kernel.py": times(3)})
    repo.sweeps(*MINE, "rev=HEAD^,HEAD", status=1)
    commit(repo, {"kernel.py": times(2)})
    other, nowhere = User(tmp_path_factory.mktemp("other")), User(tmp_path_factory.mktemp("nowhere"))
    shutil.move(repo.folder / ".git", other.folder)
    other.types("replay", repo.folder / "out", "out=out", status=1)
    assert statuses(other.records()) == ["ok", "mismatch"]
    assert "run this in a clone that has it" in nowhere.types("replay", repo.folder / "out", status=1)


def test_a_range_follows_first_parents_from_the_fork(repo):
    fork = commit(repo, {"kernel.py": times(2)})
    commit(repo, {"later.py": ""})
    git(repo.folder, "checkout", "--quiet", "-b", "side", fork)
    commit(repo, {"side.py": ""})
    git(repo.folder, "checkout", "--quiet", "-b", "work", fork)
    first = commit(repo, {"work.py": ""})
    git(repo.folder, "merge", "--quiet", "--no-edit", "side")
    merge = git(repo.folder, "rev-parse", "HEAD")
    assert [case.commit.hash for case in cases("rev=main..HEAD")] == [fork, first, merge]


def test_an_id_goes_by_the_commit_and_a_name_stays_as_typed(repo):
    first = commit(repo, {"kernel.py": times(2)})
    git(repo.folder, "tag", "--annotate", "1.10", "--message", "Release")
    commit(repo, {"other.py": ""})
    git(repo.folder, "tag", "1.1")
    assert cases("rev=1.10")[0].id == cases(f"rev={first}")[0].id == cases("rev=HEAD@{1}")[0].id
    assert cases("rev=1.1")[0].id != cases("rev=1.10")[0].id
    sweep = plan([*MINE, "rev=main,HEAD"])
    assert len(sweep.plan.cases) == 1 and "are the same commit" in sweep.warnings[0]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("nope", "has no commit 'nope'"),
        ("--all", "has no commit '--all'"),
        ("HEAD..HEAD^", r"write HEAD\^..HEAD"),
        ("HEAD..main", "the same commit"),
        ("HEAD^...HEAD", "write a range as"),
        ("HEAD^..HEAD,HEAD~1..", "a second range"),
    ],
)
def test_a_bad_rev_is_named(repo, written, message):
    commit(repo, {"kernel.py": times(2)})
    commit(repo, {"other.py": ""})
    with pytest.raises(ConfigError, match=message):
        cases(f"rev={written}")


def test_outside_a_repository(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    with pytest.raises(ConfigError, match="not a git repository"):
        plan(["+experiment=tiny", "rev=HEAD"])


def test_names_of_the_users_own_still_win(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    text = "params: {install: [2, 3]}\nmatrix: {rev: [4]}\nbenchmarks:\n  a: {op: relu, inputs: {x: [rev]}}\n"
    user.write("conf/experiment/own.yaml", text + "  b: {op: relu, inputs: {x: '${install}'}}\n")
    found = plan(["+experiment=own", "backend=numpy", "rev=5,6", "install=[7,8]"]).plan.cases
    assert [case.definition.inputs["x"].shape for case in found] == [(5,), (6,), (7, 8)]


def test_the_gate_follows_a_case_from_one_commits_archive_to_the_next(repo):
    commit(repo, {"kernel.py": times(2)})
    repo.sweeps(*MINE, "rev=HEAD", out="out1")
    commit(repo, {"kernel.py": times(3)})
    repo.sweeps(*MINE, "rev=HEAD", out="out2", status=1)
    verdict = json.loads(repo.types("compare", "out1", "out2", "--format", "json", status=3))
    assert [case["verdict"] for case in verdict["cases"]] == ["broken"]


@pytest.mark.parametrize(("factor", "status"), [("2.0", 0), ("3", 3)])
def test_the_workflow_in_the_docs_gates_a_pull_request(repo, tmp_path_factory, factor, status):
    """In what actions/checkout leaves: a shallow clone, detached at the pull request's merge commit."""
    page = (Path(__file__).parents[2] / "docs/reference/gating.md").read_text(encoding="utf-8")
    (job,) = yaml.safe_load(re.search(r"```yml\n(name:.*?)```", page, re.DOTALL)[1])["jobs"].values()
    steps = {step.get("name") or step.get("uses", "").partition("@")[0]: step for step in job["steps"]}
    commit(repo, {"conf/experiment/gate.yaml": f"backend: numpy{repos.KERNEL}", "truth.py": times(2)})
    commit(repo, {"kernel.py": times(2)})
    git(repo.folder, "checkout", "--quiet", "-b", "request")
    commit(repo, {"kernel.py": times(factor)})
    git(repo.folder, "checkout", "--quiet", "--detach", "main")
    git(repo.folder, "merge", "--quiet", "--no-ff", "--no-edit", "request")
    git(repo.folder, "update-ref", "refs/pull/1/merge", "HEAD")
    runner = tmp_path_factory.mktemp("runner")
    git(runner, "init", "--quiet")
    depth = steps["actions/checkout"]["with"]["fetch-depth"]
    git(
        runner,
        "fetch",
        f"--depth={depth}",
        f"file://{repo.folder}",
        "refs/pull/1/merge:refs/remotes/pull/1/merge",
    )
    git(runner, "checkout", "--quiet", "refs/remotes/pull/1/merge")
    # No real timing may decide a test, so the sweep is brief and the threshold out of any noise's reach.
    brief = "measure.processes=2 measure.max_processes=2 measure.seconds=0.05 measure.warmup_seconds=0.05"
    script = steps["Gate"]["run"].replace("measure=thorough", f"measure=thorough {brief}")
    script = script.replace("--by rev", "--by rev --threshold 10000%")
    setup = (
        f'GITHUB_STEP_SUMMARY=summary.md\nmlbench() {{ {shlex.quote(sys.executable)} -m mlbench "$@"; }}\n'
    )
    done = subprocess.run(["bash", "-ec", setup + script], cwd=runner, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    summary = (runner / "summary.md").read_text(encoding="utf-8")
    assert "Modules that changed: kernel" in summary and ("**broken**" in summary) == bool(status)


def test_bisect_names_the_commit_that_changed_a_result_with_no_reference(repo):
    repo.write("conf/experiment/mine.yaml", repos.KERNEL.replace('    reference: "truth.py:f"\n', ""))
    texts = [times(2), "import gone", times(3)]
    hashes = [commit(repo, {"kernel.py": text}, f"Step <b>{at}</b>") for at, text in enumerate(texts)]
    process = repo.start("bisect", *MINE, "rev=HEAD~2..HEAD", "--format", "json", "out=out")
    found = json.loads(process.communicate()[0])
    (step,) = found["steps"]
    assert (process.returncode, step["verdict"], step["ratio"]) == (3, "differs", None)
    assert [step["before"], *step["between"], step["after"]] == hashes
    assert [(each["at"], each["status"]) for each in found["skipped"]] == [(hashes[1], "unavailable")]
    report = repo.types("bisect", "out", "--format", "markdown", status=3)
    assert "Step &lt;b&gt;2" in report and f"rev={hashes[0]},{hashes[2]}" in report
    out = repo.folder / "out"
    command("plot", str(out), "-o", str(out / "plot.svg"))
    assert "Found 1 changed result" in (out / "plot.svg").read_text()
    (out / "results.jsonl").write_text("")
    with pytest.raises(ConfigError, match="unfinished"):
        command("plot", str(out))


def test_bisect_needs_a_range_and_a_sweep_a_short_one(repo):
    commit(repo, {"kernel.py": times(2)})
    assert "searches one range" in repo.types("bisect", *MINE, "rev=HEAD", status=2)
    stream = "commit refs/heads/main\ncommitter T <t@example.com> 0 +0000\ndata 1\nx\n"
    stream = f"{stream}from {git(repo.folder, 'rev-parse', 'HEAD')}\n{stream * 100}"
    subprocess.run(["git", "fast-import", "--quiet"], input=stream, text=True, check=True)
    assert "mlbench bisect" in repo.types(*MINE, "rev=HEAD~101..HEAD", status=2)
    assert not (repo.folder / "outputs").exists()
