"""Hydra's own features work, and other Hydra apps do not notice us."""

import hydra
import pytest
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import OmegaConf

from mlbench.config.hydra_loader import hydra_version
from mlbench.config.reading.nested import leaves
from mlbench.config.sweep import plan
from mlbench.core import catalog

SIZED = "params: {size: 4}\nbenchmarks: {relu: {op: relu, inputs: {x: [size]}}}\n"


def test_the_sweepers_params_are_axes_below_the_command_line(project):
    project.write(SIZED + "hydra:\n  sweeper:\n    params:\n      size: range(1,3)\n      backend: tf,jax\n")
    assert [case.settings.backend for case in project.cases()] == ["tf", "jax"] * 2
    assert project.shapes() == [(1,), (2,)]
    assert project.shapes("size=7") == [(7,)]
    project.write(SIZED)
    assert project.shapes("+hydra.sweeper.params.size='5,6'") == [(5,), (6,)]


def test_a_stock_launcher_is_composed_and_can_be_instantiated(project):
    project.write(SIZED)
    assert project.sweep().launcher is None
    found = project.sweep("hydra/launcher=joblib", "hydra.launcher.n_jobs=2").launcher
    with hydra_version():
        context = HydraContext(config_loader=found.loader, callbacks=None)
        launcher = Plugins.instance().instantiate_launcher(context, print, found.config)
        job = found.loader.load_sweep_config(found.config, [*found.choices, "+job=3"])
    assert (launcher.joblib["n_jobs"], job.hydra.launcher.n_jobs, job.job) == (2, 2, 3)


def test_an_experiment_may_choose_groups(project):
    chosen = (
        "defaults: [override /hydra/launcher: joblib, override /measure: quick, override /backend: jax]\n"
    )
    project.write(chosen + SIZED + "hydra: {launcher: {n_jobs: 3}}")
    sweep = project.sweep()
    assert sweep.launcher.config.hydra.launcher.n_jobs == 3
    assert sweep.plan.comparisons[0].measure.processes == 1
    assert [case.settings.backend for case in sweep.plan.cases] == ["jax"]


def test_a_users_own_groups_are_swept(project):
    project.write("defaults: [/sizes: small]\nbenchmarks: {relu: {op: relu, inputs: {x: [size]}}}")
    project.write("# @package params\nsize: 1", "sizes/small.yaml")
    project.write("# @package params\nsize: 9", "sizes/large.yaml")
    project.write("# @package _global_\nthreads: 1", "machine/one.yaml")
    project.write("# @package _global_\nthreads: 2", "machine/two.yaml")
    found = project.comparisons("sizes=small,large", "+machine=one,two", "backend=jax")
    assert [each.axes for each in found] == [{"sizes": "small", "size": 1}, {"sizes": "large", "size": 9}]
    assert [case.contender["threads"] for case in found[0].cases] == [1, 2]
    assert "Did you mean 'large'" in project.error("sizes=larg")


def test_hydras_folder_serves_as_out(project):
    project.write(SIZED)
    assert str(project.sweep("hydra.sweep.dir=there").out) == "there"
    assert str(project.sweep("hydra.sweep.dir=there", "out=here").out) == "here"


def test_folders_are_searched_in_order(project):
    project.write(SIZED, "experiment/conv_sweep.yaml")
    assert project.shapes("+experiment=conv_sweep") == [(4,)]
    other = project.write(SIZED.replace("4", "5"), "experiment/conv_sweep.yaml", under="other")
    assert plan(["+experiment=conv_sweep"], [project.folder / "other"]).sources == (other,)


def test_another_projects_conf_does_no_harm(project):
    project.write("defaults: [size: big]\nlr: 0.1", "config.yaml")
    project.write("layers: 3", "size/big.yaml")
    project.write("params: {size: big}\ntag: ${size}\nbenchmarks: {relu: {op: relu, inputs: {x: [8]}}}")
    assert project.cases("size=big")[0].settings.tag == "big"


def test_planning_inside_another_hydra_app_leaves_it_as_it_was(project):
    project.write(SIZED)
    theirs = project.write("lr: 0.1", "config.yaml", under="theirs")
    project.sweep("hydra/launcher=joblib")
    assert not GlobalHydra.instance().is_initialized()
    with hydra.initialize_config_dir(str(theirs.parent), version_base="1.2"):
        before = OmegaConf.to_container(hydra.compose("config", return_hydra_config=True))
        assert project.ids("hydra/launcher=joblib") == project.ids()
        assert OmegaConf.to_container(hydra.compose("config", return_hydra_config=True)) == before
        assert before["hydra"]["runtime"]["version_base"] == "1.2"
        assert "mlbench" not in str(before["hydra"]["runtime"]["config_sources"])


def test_cfg_prints_every_setting_at_its_default(project):
    printed = dict(leaves(yaml.safe_load(project.types("--cfg"))))
    assert {key: printed[key] for key in catalog.DEFAULTS} == catalog.DEFAULTS


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("bakend=jax", "Did you mean 'backend'"),
        ("backend=jaxx", "Did you mean 'jax'"),
        ("+experiment=mien", "Did you mean 'mine'"),
        ("sise=3", "Did you mean 'size'"),
        ("dtype=flaot16", "Did you mean 'float16'"),
        ("measure=quik", "Did you mean 'quick'"),
        ("measure.second=1", "Did you mean 'measure.seconds'"),
        ("ipu.pipelin=true", "Did you mean 'ipu.pipeline'"),
        ("measure=quick,default", "one value"),
        ("threads=0", "greater than 0"),
        ("threads=1.5", "integer"),
        ("timeout=nan", "finite"),
        ("device=cuda:x", "cuda:N"),
        ("num_samples=8", "no benchmark uses it"),
        ("baseline=nobody", "no contender"),
        ("backend=tf,", "no space after a comma"),
        ("size=", "no value"),
        ("size=[1,", "cannot read"),
        ("size=range(3,3)", "no values"),
        ("size=interval(1,2)", "range("),
        ("size", "key=value"),
        ("~nothing", "no such key"),
        ("hydra/launcher=nothing", "joblib"),
        ("hydra/launcher=basic,joblib", "one value"),
        ("hydra.launcher.n_jobs=2", "n_jobs"),
        ("hydra.mode=multirun", "MULTIRUN"),
    ],
)
def test_a_bad_override_is_named(project, override, expected):
    project.write(SIZED)
    assert expected in project.error(override)


def test_benchmarks_given_twice_all_run_and_other_mappings_warn(project):
    def one(name):
        return f"{{{name}:{{op:{name},inputs:{{x:[4]}}}}}}"

    project.write(SIZED)
    words = [f"+benchmarks={one('tanh')},{one('abs')}", f"+benchmarks={one('gelu')},{one('sigmoid')}"]
    assert {each.benchmark for each in project.comparisons(*words)} == {
        "relu",
        "tanh",
        "abs",
        "gelu",
        "sigmoid",
    }
    again = project.cases("backend=numpy", "only=abs", words[0], "+benchmarks={abs:{op:tanh,inputs:{x:[2]}}}")
    assert {case.definition.target for case in again} == {"tanh"}
    sweep = project.sweep("backend=numpy", "env={A:1},{A:2}", "env={B:1.10}")
    assert [case.settings.env for case in sweep.plan.cases] == [{"B": "1.10"}]
    assert sweep.warnings[0].startswith("env is given 2 times")
    (case,) = project.cases("backend=numpy", "+hydra.job.env_set={A:1}", "+hydra.job.env_set={B:2}")
    assert case.settings.env_set == {"A": "1", "B": "2"}
    assert project.shapes("size=1,2", "size=3") == [(3,)]


def test_a_deleted_benchmark_can_be_given_anew(project):
    project.write("benchmarks: {it: {op: softmax, args: {axis: 0}, inputs: {x: [4]}}}")
    (case,) = project.cases("backend=numpy", "~benchmarks.it", "+benchmarks.it={op:relu,inputs:{x:[2]}}")
    assert (case.definition.target, case.definition.args) == ("relu", {})
