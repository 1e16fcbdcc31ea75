"""Each key of Hydra's own config is applied, or the user is told that it is not. None is passed over."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hydra.conf import HydraConf
from omegaconf import OmegaConf

import mlbench
from mlbench.config import display, hydra_keys
from mlbench.config.composition import Configs
from mlbench.config.library import Library
from mlbench.config.reading.nested import leaves, merged, under
from mlbench.errors import ConfigError

RELU = {"backend": "numpy", "benchmarks": {"relu": {"op": "relu", "inputs": {"x": [4]}}}}
JOBLIB = "hydra/launcher=joblib"
DIRNAME = ["out=${hydra.job.override_dirname}", "seed=1", "tag=a"]
STOPS, WARNS = "stops", "warns"


def out_is(folder):
    return lambda sweep: sweep.out == Path(folder)


# For each key: a value, what must come of it, and any further overrides.
KEYS = {
    "run.dir": ("there", out_is("there")),
    "sweep.dir": ("there", out_is("there")),
    "job.name": ("mine", out_is("mine"), "out=${hydra:job.name}"),
    "env": ({"site": "lab"}, out_is("lab"), "out=${hydra:env.site}"),
    "job.env_set": ({"A": "b"}, lambda sweep: sweep.plan.cases[0].settings.env_set == {"A": "b"}),
    "job.env_copy": (
        ["PATH"],
        lambda s: os.environ["PATH"] == s.launcher.config.hydra.job.env_set.PATH,
        JOBLIB,
    ),
    "job.config.override_dirname.kv_sep": ("_", out_is("+experiment_mine,seed_1,tag_a"), *DIRNAME),
    "job.config.override_dirname.item_sep": ("_", out_is("+experiment=mine_seed=1_tag=a"), *DIRNAME),
    "job.config.override_dirname.exclude_keys": (["experiment", "tag"], out_is("seed=1"), *DIRNAME),
    "sweeper.params": ({"seed": 3}, lambda sweep: sweep.plan.cases[0].settings.seed == 3),
    "sweeper.max_batch_size": (2, lambda s: s.launcher.config.hydra.sweeper.max_batch_size == 2, JOBLIB),
    "launcher._target_": (
        "their.Launcher",
        lambda s: s.launcher.config.hydra.launcher._target_ == "their.Launcher",
    ),
    "sweeper._target_": ("their.Sweeper", STOPS),
    "callbacks": ({"mine": {"_target_": "their.Callback"}}, WARNS),
    "job.chdir": (True, WARNS),
    "job.num": (3, WARNS),
    **dict.fromkeys(("job.id", "job.override_dirname", "job.config_name"), ("x", WARNS)),
    **{f"runtime.{key}": ("x", WARNS) for key in ("version", "version_base", "cwd", "output_dir")},
    "runtime.config_sources": ([], WARNS),
    "runtime.choices": ({"measure": "quick"}, WARNS),
    **dict.fromkeys(("overrides.hydra", "overrides.task"), (["seed"], WARNS)),
    "mode": ("RUN", WARNS),
    "verbose": (True, WARNS),
    **dict.fromkeys(("sweep.subdir", "output_subdir"), ("x", WARNS)),
    **dict.fromkeys(("job_logging", "hydra_logging"), ({"root": {"level": "DEBUG"}}, WARNS)),
    **{f"help.{key}": ("x", WARNS) for key in ("app_name", "header", "footer", "template")},
    **{f"hydra_help.{key}": ("x", WARNS) for key in ("hydra_help", "template")},
}


def set_in(project, where, key, value):
    """Write the experiment, and return the overrides that go with it."""
    node = under(f"hydra.{key}", value)
    if where == "a file":
        project.write(json.dumps(RELU | node))
    elif where == "a defaults list":
        project.write(json.dumps(RELU | {"defaults": [{"/shared": "site"}]}))
        project.write(f"# @package _global_\n{json.dumps(node)}", "shared/site.yaml")
    else:
        project.write(json.dumps(RELU))
        return [f"++{name}={json.dumps(item)}" for name, item in leaves(node)]
    return []


def test_the_table_has_every_key_of_hydras(project):
    schema = OmegaConf.to_container(OmegaConf.structured(HydraConf))
    composed = merged(schema, display.composed([], [], "hydra")[0]["hydra"])
    known = [*KEYS, "defaults", "searchpath"]
    assert [key for key, _ in leaves(composed) if not any(f"{key}.".startswith(f"{k}.") for k in known)] == []


def test_the_manual_has_every_key():
    page = (Path(__file__).parents[2] / "docs/reference/experiments.md").read_text()
    named = [f"hydra.{key}" for key in re.findall(r"`([\w.]+)`", page.partition("## Hydra's own keys")[2])]
    known = [*hydra_keys.APPLIED, *hydra_keys.WITHOUT_LAUNCHER, *hydra_keys.UNAPPLIED]
    assert [key for key in known if not hydra_keys.section(key, named)] == []


@pytest.mark.parametrize("where", ["the command line", "a file", "a defaults list"])
@pytest.mark.parametrize("key", KEYS)
def test_a_key_is_applied_or_refused(project, key, where):
    value, outcome, *more = KEYS[key]
    words = [*set_in(project, where, key, value), *more]
    place = {"the command line": "command line", "a file": "mine.yaml"}.get(where, "site.yaml")
    if outcome == STOPS:
        message = project.error(*words).replace("hydra/sweeper", "hydra.sweeper._target_")
        assert f"hydra.{key}" in message
        assert place in message
    elif outcome == WARNS:
        (warning,) = project.sweep(*words).warnings
        assert re.search(rf"{place}.*: hydra\.{key.partition('.')[0]}\S* is not applied: ", warning)
    else:
        sweep = project.sweep(*words)
        assert outcome(sweep) and not sweep.warnings


@pytest.mark.parametrize("key", ["launcher.n_jobs", "sweeper.n_trials", "no_such_key", "job.no_such_key"])
def test_a_key_that_hydra_lacks_is_an_error_or_if_forced_a_warning(project, key):
    assert f"hydra.{key}" in project.error(*set_in(project, "a file", key, 2))
    (warning,) = project.sweep(*set_in(project, "the command line", key, 2)).warnings
    assert f"hydra.{key.partition('.')[0]}" in warning and "is not applied" in warning


def test_what_mlbench_does_anyway_is_accepted_in_silence(project):
    project.write(json.dumps(RELU))
    sweep = project.sweep(
        *("hydra.job.chdir=false", "hydra.mode=MULTIRUN", "hydra.verbose=false", "hydra.output_subdir=null"),
        *("hydra/job_logging=disabled", "hydra/hydra_logging=none", "hydra.sweep.subdir=${hydra.job.num}"),
        *("hydra/launcher=basic", "hydra/sweeper=basic", "hydra.sweeper.max_batch_size=2"),
    )
    assert (sweep.warnings, sweep.launcher, sweep.out) == ((), None, None)


def test_a_later_value_or_deletion_withdraws_a_refused_one(project):
    project.write(
        json.dumps(RELU | {"hydra": {"job": {"chdir": True}, "callbacks": {"a": {"_target_": "b.C"}}}})
    )
    assert not project.sweep("hydra.job.chdir=false", "~hydra.callbacks.a").warnings


@pytest.mark.parametrize("key", ["sweeper", "launcher", "job", "job.env_set", "job.config", "run", "runtime"])
def test_deleting_a_part_of_hydras_config_gives_a_plan_or_a_message(project, key):
    project.write(json.dumps(RELU))
    try:
        assert len(project.cases(f"~hydra.{key}")) == 1
    except ConfigError as error:
        assert key.split(".")[-1] in str(error)


def test_hydras_groups_count_like_its_keys(project):
    project.write(json.dumps(RELU))
    assert "hydra.job_logging is not applied" in project.sweep("hydra/job_logging=stdout").warnings[0]
    assert "+hydra/callbacks=mine is not applied" in project.sweep("+hydra/callbacks=mine").warnings[0]
    project.write("# @package hydra\nrun: {dir: there}\nsweep: {subdir: .}", "hydra/output/mine.yaml")
    assert project.sweep("hydra/output=mine").out == Path("there")
    project.write("# @package hydra.job\nchdir: true", "site/moves.yaml")
    assert "moves.yaml, line 2: hydra.job.chdir" in project.sweep("+site=moves").warnings[0]
    project.write("# @package _global_\nthreads: 1", "hydra/env/site.yaml")
    assert "site.yaml, line 2: threads" in project.error("hydra/env=site")
    project.write("# @package hydra.job\nchdir: true", "hydra/env/site.yaml")
    assert (
        "conf/hydra/env/site.yaml, line 2: hydra.job.chdir is not applied"
        in project.sweep("hydra/env=site").warnings[0]
    )


def test_the_command_lines_folder_wins_over_a_files(project):
    project.write(json.dumps(RELU | {"hydra": {"run": {"dir": "run"}, "sweep": {"dir": "sweep"}}}))
    assert project.sweep().out == Path("sweep")
    assert project.sweep("hydra.run.dir=typed").out == Path("typed")


def test_a_variable_to_copy_must_be_set(project):
    project.write(json.dumps(RELU))
    assert "'NO_SUCH_NAME' is not set" in project.error("hydra.job.env_copy=[NO_SUCH_NAME]")


def test_the_search_path_adds_folders(project, monkeypatch):
    file = project.write(json.dumps(RELU), under="theirs/configs")
    assert project.sweep("hydra.searchpath=[file://theirs/configs]").sources == (file,)
    project.write("", "configs/__init__.py", under="theirs")
    monkeypatch.syspath_prepend(project.folder)
    assert project.sweep("hydra.searchpath=[pkg://theirs.configs]").sources == (file,)
    project.write("hydra: {searchpath: [file://theirs/configs]}", "mlbench.yaml")
    assert file in project.sweep().sources
    project.write(json.dumps(RELU | {"hydra": {"searchpath": ["file://theirs"]}}))
    assert "only supported from the primary config" in project.error()


def test_a_launcher_calls_the_callbacks(project, monkeypatch):
    code = """
        class Callback:
            def __getattr__(self, name):
                if not name.startswith("on_"):
                    raise AttributeError(name)
                return lambda **given: print(name, file=open("called", "a"), flush=True)
    """
    project.write(code, "their_callbacks.py", under=".")
    monkeypatch.syspath_prepend(project.folder)
    project.write(json.dumps(RELU))
    words = [JOBLIB, "hydra.launcher.n_jobs=1", "+hydra.callbacks.a._target_=their_callbacks.Callback"]
    assert project.sweep(*words).launcher.launch(len, 1, project.folder / "jobs") == []
    called = Path("called").read_text().split()
    assert called == ["on_multirun_start", "on_job_start", "on_job_end", "on_multirun_end"]


@pytest.mark.parametrize("word", ["hydra.run.dir=x", "+hydra.job.env_set.A=1", "hydra.verbose=true"])
def test_a_rerun_takes_a_launcher_and_no_other_key(project, word):
    launcher, (warning,) = Configs(Library()).rerun([JOBLIB, "hydra.job.chdir=false", word])
    assert launcher and f"{word.lstrip('+').partition('=')[0]} is not applied" in warning


def test_python_gets_the_warnings(project):
    with pytest.warns(UserWarning, match="hydra.job.chdir is not applied") as caught:
        mlbench.run(RELU, ["hydra.job.chdir=true", "measure=quick"])
    assert caught[0].filename == __file__


def test_references_resolve_as_in_a_hydra_app(project):
    paths = ["runtime.cwd", "runtime.choices.measure", "runtime.choices.experiment", "job.override_dirname"]
    paths += ["runtime.choices.hydra/launcher", "runtime.output_dir", "run.dir", "job.name", "overrides.task"]
    args = {f"v{index}": f"${{hydra:{path}}}" for index, path in enumerate(paths)}
    args |= {"joined": "${hydra:runtime.cwd}/a", "nested": "${oc.env:NO_SUCH_NAME,${hydra:runtime.cwd}}"}
    words = ["seed=1", "+experiment=mine", "measure=quick", "hydra.run.dir=o/${hydra.job.override_dirname}"]
    app = """
        import hydra, omegaconf
        @hydra.main("theirs", "config", "1.3")
        def main(config):
            print(omegaconf.OmegaConf.to_yaml(config.args, resolve=True))
        main()
    """
    project.write(app, "app.py", under=".")
    config = {"defaults": ["_self_", {"measure": "default"}], "seed": 0, "args": args}
    project.write(json.dumps(config | {"hydra": {"job": {"name": "mlbench"}}}), "config.yaml", under="theirs")
    for name in ("measure/default", "measure/quick", "experiment/mine"):
        project.write("{}", f"{name}.yaml", under="theirs")
    printed = subprocess.run([sys.executable, "app.py", *words], capture_output=True, check=True).stdout
    benchmark = {"function": "numpy:add", "inputs": {"x": [4]}, "args": args}
    project.write(json.dumps({"backend": "numpy", "benchmarks": {"it": benchmark}}))
    assert project.cases(*words)[0].definition.args == yaml.safe_load(printed)


def test_the_working_directory_in_a_path_leaves_the_id_alone(project):
    project.write("", "k.py", under=".")
    text = "backend: numpy\nbenchmarks: {it: {function: {numpy: 'FOLDERk.py:f'}, inputs: {x: [4]}}}"
    project.write(text.replace("FOLDER", ""))
    plain = project.ids()
    project.write(text.replace("FOLDER", "${hydra:runtime.cwd}/"))
    assert project.ids() == plain


def test_a_sweep_has_one_folder_and_one_moment(project):
    project.write(json.dumps(RELU))
    project.write(json.dumps(RELU), "experiment/other.yaml")
    folder = "hydra.sweep.dir=${now:%f}/${hydra.job.override_dirname}"
    assert (
        project.sweep("+experiment=mine,other", "tag=a,b", folder).out.name
        == "+experiment=mine,other,tag=a,b"
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            ["tag=${hydra:runtime.cdw}"],
            "tag: in ${hydra:runtime.cdw}, unknown key 'cdw'. Did you mean 'cwd'?",
        ),
        (["tag=${hydra:job.num}"], "before any job starts"),
        (["tag=${hydra:runtime.output_dir}"], "give out=FOLDER"),
        (["out=${hydra:runtime.output_dir}"], "cycle"),
        (["out=${hydra:runtime.choices.backend}", "backend=numpy,jax"], "several of backend"),
    ],
)
def test_a_reference_without_a_value_says_why(project, words, expected):
    project.write(json.dumps(RELU))
    assert expected in project.error(*words)
