"""Planning `learning_rate` and `optimizer`."""

import pytest

from mlbench.kinds.task.models import LEARNERS
from mlbench.worker import Backend, Job, Settings
from mlbench.worker.optimizers import OPTIMIZERS

RELU = "benchmarks: {relu: {op: relu, inputs: {x: [4]}}}\nbackend: torch\n"


def rates(project, *overrides):
    return [case.settings.learning_rate for case in project.cases(*overrides)]


def test_the_rate_is_used_where_the_optimizer_is(project):
    project.write(RELU)
    assert rates(project, "mode=infer,train", "learning_rate=1e-3,1,null") == [None, 0.001, 1.0, None]
    assert project.ids("learning_rate=1e-3") == project.ids()
    assert "greater than 0" in project.error("learning_rate=0")


@pytest.mark.parametrize("line", ["learning_rate: 1e-3", "matrix: {learning_rate: [1e-3]}"])
def test_yaml_takes_an_exponent_without_a_point(project, line):
    project.write(RELU + line)
    assert rates(project, "mode=train") == [0.001]


def test_the_setting_wins_over_a_benchmarks_own_rate():
    def rate(setting, own):
        job = Job("graph", Settings("", learning_rate=setting), "", learning_rate=own)
        return job.optimizer.learning_rate

    assert [rate(None, None), rate(None, 0.1), rate(0.5, 0.1)] == [0.01, 0.1, 0.5]


def test_a_plugin_gets_adamw_only_if_it_lists_it():
    class Older(Backend):
        name = "older"
        modes = ("infer", "train")

    refusals = {name: Older().refusal(Settings("older", mode="train", optimizer=name)) for name in OPTIMIZERS}
    assert "older has no optimizer=adamw" in refusals.pop("adamw")
    assert not any(refusals.values())


def test_every_task_has_a_rate_for_every_optimizer():
    assert all(learner.learning_rates.keys() == OPTIMIZERS.keys() for learner in LEARNERS.values())


OWN = """
backend: torch
mode: train
benchmarks:
  task: {task: time_to_accuracy, args: {learning_rate: "${learning_rate}"}}
  relu: {op: relu, inputs: {x: [4]}}
"""


@pytest.mark.parametrize("declared", ["params: {learning_rate: 0.5}", "matrix: {learning_rate: [0.5]}", ""])
def test_an_own_name_learning_rate_keeps_the_ids_that_it_had_before_the_setting(project, declared):
    project.write(declared + OWN)
    swept = "learning_rate=0.1,0.2"
    assert project.ids(swept) == ["058564f8cd4e21ce", "e8e839142a61055f", "335f9fc888b26693"]
    assert rates(project, swept) == [None] * 3
    assert [each.axes.get("learning_rate") for each in project.comparisons(swept)] == [0.1, 0.2, None]
    assert "none of the selected benchmarks uses it" in project.error(swept, "only=relu")


def test_the_setting_cannot_be_referred_to(project):
    """An override would make an own name of it, which trains nothing."""
    project.write("learning_rate: 0.1" + OWN)
    assert "nothing can refer to the setting" in project.error()
