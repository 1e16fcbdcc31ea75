"""The front door, and the commands that run nothing."""

import importlib.metadata
import itertools
import json
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hydra._internal.utils import get_args_parser

import mlbench
from mlbench.cli import arguments, sweeps
from mlbench.core import backends, catalog
from mlbench.errors import MlbenchError
from mlbench.graphs.operators import OPERATORS
from mlbench.kinds import registry

SIZED = "description: Mine\nmatrix: {size: [1, 2]}\nbenchmarks: {relu: {op: relu, inputs: {x: [size]}}}\n"
_, COMMANDS = arguments.parsers()
FRAMEWORKS = {
    *("tensorflow", "jax", "torch", "paddle", "keras", "onnx", "onnxruntime", "openvino", "ctranslate2"),
    *("scipy", "pandas"),
}


@pytest.fixture
def running(monkeypatch):
    """Stands in for the sweep, so that only the front door is tested."""
    return lambda command: monkeypatch.setattr(sweeps, "run_command", command)


@pytest.mark.parametrize(
    "line",
    [
        "a=1 b=2,3",
        "-m a=1 b=2,3",
        "a=1 -m b=2,3",
        "a=1 b=2,3 --multirun",
        "run a=1 b=2,3",
        "-m run a=1 b=2,3",
    ],
)
def test_run_and_multirun_may_stand_anywhere_or_be_left_out(project, running, line):
    calls = []
    running(lambda options: calls.append((options.overrides, options.config_dir)) or 0)
    project.types(*line.split(), "--config-dir", "here", "-cd", "there")
    assert calls == [(["a=1", "b=2,3"], [Path("here"), Path("there")])]


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(MlbenchError("[red]full\x1b[2J"), 1, r"[red]full\x1b[2J"), (KeyboardInterrupt(), 130, "interrupted")],
)
def test_errors_become_plain_messages_and_statuses(project, running, error, status, message):
    def fail(*_):
        raise error

    running(fail)
    assert project.types("a=1", status=status) == f"mlbench: {message}\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pln +experiment=mine", "Did you mean 'plan'"),
        ("conv_sweep", "+experiment=conv_sweep"),
        ("conf/experiment/mine.yaml", "write +experiment=mine\n"),
        ("plan +experiment=conv_sweep ~backend=numpy", "deletes a whole key"),
        ("plan +experiment=conv_sweep hydra/launcher=none", "\n  basic\n"),
        ("plan --config-dir ~nobody_of_that_name/conf", "no folder"),
        ("--verison", "Did you mean '--version'"),
        ("list op", "Did you mean 'ops'"),
        ("plan", "name an experiment"),
        ("plan --config-dir nowhere", "no folder"),
        ("plan --config-dir", "expected one argument"),
        ("--cfg everything", "job, hydra or all"),
        ("resume out hydra.run.dir=elsewhere", "plan is fixed"),
        ("new ../up", "cannot name"),
    ],
)
def test_bad_usage_is_exit_2(project, line, expected):
    assert expected in project.types(*line.split(), status=2)


def test_every_flag_of_hydras_is_taken_or_refused_by_name(project):
    theirs = {flag for action in get_args_parser()._actions for flag in action.option_strings}
    ours = {flag for action in COMMANDS["run"]._actions for flag in action.option_strings}
    assert {"--config-name", "-cp", "--resolve"} < theirs - ours
    for flag, command in itertools.product(theirs - ours, ([], ["plan"], ["tune"])):
        for words in [flag, "mine"], [f"{flag}=mine"]:
            message = project.types(*command, "+experiment=conv_sweep", *words, status=2)
            assert message.startswith(f"mlbench: {flag} is a flag of Hydra's")


def test_help_and_version(project):
    project.write(SIZED)
    text = project.types("--help")
    assert all(
        name in text and pkgutil.resolve_name(each.get_default("handler")) for name, each in COMMANDS.items()
    )
    assert re.search(r"\bmine\b", text)
    assert project.types("--version") == f"mlbench {mlbench.__version__}\n"
    assert "usage: mlbench list" in project.types("help", "list")


def test_cfg_prints_a_config_that_gives_the_same_plan(project):
    project.write(SIZED)
    overrides = ["backend=tf,jax", "measure=quick", "threads=1", "ipu.replicas=1,2"]
    project.write(project.types("--cfg", "+experiment=mine", *overrides), "experiment/printed.yaml")
    for before, after in zip(
        project.comparisons(*overrides), project.comparisons("+experiment=printed"), strict=True
    ):
        assert (before.cases, before.measure) == (after.cases, after.measure)
    launcher = project.types("--cfg", "hydra", "-p", "hydra.launcher", "hydra/launcher=joblib")
    assert "n_jobs" in yaml.safe_load(launcher)
    assert project.types("--cfg", "-p", "dtype") == "float32\n"


def test_out_under_an_unknown_user_stays_as_typed_as_in_a_shell(project):
    project.write(SIZED)
    assert project.sweep("out=~nobody_of_that_name/x").out == Path("~nobody_of_that_name/x")


def test_plan_lists_each_case_and_writes_nothing(project):
    project.write(SIZED.replace("{relu:", '{"[b]\\e[2J":'))
    lines = project.types("-m", "plan", "+experiment=mine", "backend=tf,jax").splitlines()
    first = project.ids("backend=tf")[0]
    assert lines[2].split() == [first, r"[b]\x1b[2J", "size=1", "x=1", "tf", "(baseline)"]
    assert lines[-1] == "4 cases in 2 comparisons"
    assert [path.name for path in project.folder.iterdir()] == ["conf"]


def test_list_shows_experiments_and_survives_a_broken_one(project):
    project.write(SIZED)
    project.write("a: [", "experiment/broken.yml")
    text = project.types("list")
    assert re.search(r"^mine +Mine \(yours\)$", text, re.MULTILINE)
    assert re.search(r"^broken +cannot be read", text, re.MULTILINE)
    assert re.search(r"^conv_sweep ", text, re.MULTILINE)


def test_list_backends_gives_a_version_or_the_install_command(project, monkeypatch):
    monkeypatch.setattr(backends, "installed", lambda name: name != "jax")
    rows = {line.split()[0]: line for line in project.types("list", "backends").splitlines()}
    assert rows["torch"].endswith(importlib.metadata.version("torch"))
    assert re.search(r"\d+\.\d+\S*$", rows["tf"])
    assert "pip install jax" in rows["jax"]


def test_list_ops_gives_each_signature_and_who_has_it(project, monkeypatch):
    monkeypatch.setattr(backends.backend("jax"), "operators", set(OPERATORS) - {"relu"})
    lines = project.types("list", "ops").splitlines()
    rows = {
        name: next(line for line in lines if f"  {op.signature}" in line) for name, op in OPERATORS.items()
    }
    assert re.match("all but .*jax", rows["relu"])
    assert "jax" not in rows["matmul"]


def test_list_models_gives_each_signature(project):
    from mlbench.graphs.models import MODELS

    text = project.types("list", "models")
    assert MODELS and all(model.signature in text and model.summary in text for model in MODELS.values())


def test_new_writes_an_experiment_that_plans_and_never_overwrites(project):
    assert "+experiment=mine" in project.types("new", "mine")
    assert len(project.comparisons()) == 4
    path = project.write("edited")
    assert "already there" in project.types("new", "mine", status=2)
    assert path.read_text() == "edited"


def test_the_schema_has_every_setting_and_kind(project):
    keys = json.loads(project.types("schema"))["properties"]
    benchmark = keys["benchmarks"]["additionalProperties"]["properties"]
    assert set(catalog.NAMES) < set(keys)
    assert {*registry.by_key(), "inputs", "variants", "reference"} < set(benchmark)
    assert "bfloat16" in json.dumps(keys["dtype"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pl", ["plan", "plot"]),
        ("list o", ["ops"]),
        ("plan +experiment=mi", ["+experiment=mine"]),
        ("backend=tf,j", ["backend=tf,jax"]),
        ("dtype=b", ["dtype=bfloat16"]),
        ("+experiment=mine siz", ["size="]),
        ("+experiment=mine only=", ["only=relu"]),
        ("--cfg h", ["hydra"]),
        ("show out", []),
    ],
)
def test_completion_knows_commands_keys_and_values(project, line, expected):
    project.write(SIZED)
    project.write(SIZED, "experiment/mine;too.yaml")
    assert project.types("completion", "--line", f"mlbench {line}").split() == expected


def test_completion_in_bash(project):
    script = (
        project.types("completion", "bash")
        + """
        tab() {
            COMP_LINE=$1 COMP_POINT=${#1}
            $(complete -p mlbench | awk '{print $(NF-1)}') mlbench
            echo "${COMPREPLY[*]}"
        }
        COMP_WORDBREAKS=$' \\t\\n"\\'><=;|&(:'
        tab "mlbench do"
        tab "mlbench plan measure=quick,th"
    """
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script], env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["doctor", "quick,thorough"], done.stderr


def test_the_quick_commands_import_no_framework(project):
    code = f"""if True:
        import sys
        from mlbench.cli.main import main
        helps = {[f"{name} --help" for name in COMMANDS]}
        assert main(["--help"]) == 0 and not {{"numpy", "pydantic"}} & set(sys.modules)
        for line in ("list", "list ops", "plan +experiment=conv_sweep", *helps):
            assert main(line.split()) == 0
        assert not set(sys.modules) & {FRAMEWORKS}, set(sys.modules) & {FRAMEWORKS}
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_the_console_keeps_text_as_text(variables, coloured):
    code = "from mlbench.cli import main, terminal; main.main(['--version']);"
    code += "terminal.console().print('[b]é :smile: ' * 40, style='red')"
    env = {"FORCE_COLOR": "1", "TERM": "xterm", "PYTHONIOENCODING": "ascii", **variables}
    printed = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, check=True).stdout
    assert rb"[b]\xe9 :smile: " * 40 in printed
    assert (b"\x1b[31m" in printed) == coloured
