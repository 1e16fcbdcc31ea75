"""Training to a target on the real frameworks, and what the check makes of a run that is wrong."""

import numpy as np
import pytest

from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid
from mlbench.kinds.task.kind import KIND
from mlbench.planning.support import refusal
from mlbench.worker import Settings
from mlbench.worker.outcomes import Failure
from tests.harness import check, check_together, comparison, engine

FRAMEWORKS = ("tf", "jax", "torch", "paddle")
# Targets that take a few epochs.
SHORT = {"mlp": {"target": 0.9}, "encoder_decoder": {"target": 0.2, "hidden_size": 32}}


def task(**args):
    return Definition(kind="task", target="time_to_accuracy", args=args)


def wines(rows=60):
    return "a;b;Sorte\n" + "".join(
        f"{n % 2 * 3},{n % 7};{n % 5};{'rot' if n % 2 else 'weiß'}\n" for n in range(rows)
    )


@pytest.mark.parametrize(("model", "optimizer"), [("mlp", "sgd"), ("encoder_decoder", "adam")])
def test_every_framework_takes_the_same_path_to_the_target(model, optimizer):
    contenders = [{"backend": name, "optimizer": optimizer, "batch_size": 64} for name in FRAMEWORKS]
    outcomes = check_together(task(model=model, **SHORT[model]), contenders)
    for outcome in outcomes:
        assert (outcome.status, outcome.reason, outcome.verdict.against) == ("ok", None, "reference")
        assert "not checked" not in outcome.verdict.scope
        assert (outcome.settings["mode"], outcome.settings["batch_size"]) == ("train", 64)
        metrics, history = outcome.inspection.metrics, outcome.evidence["scores.validation"]
        assert metrics["epochs"] == len(history) > 1
        assert metrics["validation_accuracy"] == history[-1] >= SHORT[model]["target"]
        assert metrics["test_accuracy"] == outcome.evidence["scores.test"][0]
        assert metrics["seconds_to_target"] == outcome.first.seconds
        # Other weights or another batch order would end far from here.
        head = "checkpoint.head/weight"
        np.testing.assert_allclose(outcome.evidence[head], outcomes[0].evidence[head], atol=1e-3)


def test_a_miss_is_a_failure_that_gives_the_best_epoch_not_the_last():
    outcome = check(task(target=1, max_epochs=8, hidden_size=4, learning_rate=1.0), "torch")
    history = outcome.evidence["scores.validation"]
    assert history[-1] < history.max()
    assert outcome.status == "error"
    assert f"was {history.max():.4g}, in epoch {history.argmax() + 1} of 8" in outcome.reason
    assert outcome.inspection.metrics["seconds_to_target"] is None


def test_a_run_that_diverges_says_so():
    outcome = check(task(learning_rate=1e30), "torch")
    assert (outcome.status, outcome.reason.partition(";")[0]) == ("error", "training diverged in epoch 1")


@pytest.fixture(scope="module")
def judged():
    written = task(**SHORT["mlp"])
    with engine().staged(comparison(written, [{"backend": "torch"}])) as (run,):
        truth = KIND.truth(run.case.definition, run.case.settings)
        return truth.oracle(run.workspace, None), check(written, "torch").evidence


@pytest.mark.parametrize(
    ("key", "change", "problem"),
    [
        ("scores.test", lambda score: score + 1 / 300, "test split: it claims an accuracy"),
        ("scores.validation", lambda scores: scores * 1.01, "validation split: it claims an accuracy"),
        ("scores.validation", lambda scores: np.append(scores, scores[-1]), "it trained on after epoch"),
        ("logits.test", lambda logits: logits * 1.01, "test split: output 0"),
        ("logits.test", lambda logits: logits[:-1], "has the shape"),
        ("checkpoint.layer0/weight", lambda weight: weight * 0.99, "validation split: output 0"),
        ("grad.head/weight", lambda gradient: gradient * 2, "the first steps"),
    ],
)
def test_a_wrong_run_is_caught(judged, key, change, problem):
    judge, evidence = judged
    assert judge(evidence).problem is None
    assert problem in judge({**evidence, key: change(evidence[key])}).problem


@pytest.mark.parametrize(
    "setting",
    [
        {"mode": "eval"},
        {"mode": "grad"},
        {"shards": 2},
        {"batches_per_step": 2},
        {"loop": "keras"},
        {"cache": "cold"},
    ],
)
def test_a_setting_that_is_not_applied_is_refused(setting):
    ((key, value),) = setting.items()
    resolved = KIND.resolve(task(), Settings(""))
    assert f"{key}={value}" in refusal(resolved, Settings("jax", **setting))


def test_a_backend_that_cannot_train_is_unsupported():
    assert check(task(), "numpy").status == "unsupported"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"model": "mpl"}, "Did you mean 'mlp'"),
        ({"target": 95}, "such as 0.95"),
        ({"layers": 100_000_000}, "10000 or fewer"),
        ({"model": "encoder_decoder", "layers": 3}, "unknown encoder_decoder argument"),
        ({"label": "class"}, "args.data names none"),
        ({"data": "absent.csv"}, "there is no file absent.csv"),
    ],
)
def test_bad_arguments_stop_planning(args, message):
    with pytest.raises(Invalid, match=message):
        KIND.resolve(task(**args), Settings(""))


def test_the_learning_rate_is_the_setting_or_the_argument():
    by_setting = check(task(**SHORT["mlp"]), "torch", optimizer="adamw", learning_rate=0.01)
    by_argument = check(task(**SHORT["mlp"], learning_rate=0.01), "torch", optimizer="adamw")
    for outcome in by_setting, by_argument:
        assert outcome.status == "ok", outcome.reason
        assert outcome.details["optimizer"] == "torch.optim.AdamW, fused, rate 0.01"
    KIND.resolve(task(learning_rate=0.01), Settings("", learning_rate=0.01))
    with pytest.raises(Invalid, match="give only one of them"):
        KIND.resolve(task(learning_rate=0.01), Settings("", learning_rate=0.02))


def test_a_batch_must_fit_in_the_training_rows():
    with pytest.raises(Invalid, match="more than the 1400 training rows"):
        KIND.resolve(task(), Settings("", batch_size=1401))


def test_the_id_follows_the_data_and_not_its_folder(tmp_path):
    def resolved(folder, content):
        path = tmp_path / folder / "wines.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_text(content, encoding="utf-8")
        return KIND.resolve(task(data=str(path), label="Sorte"), Settings(""))

    first, moved, other = resolved("a", wines()), resolved("b", wines()), resolved("b", wines(62))
    assert (KIND.identity(first), first.args) == (KIND.identity(moved), moved.args)
    assert KIND.identity(first) != KIND.identity(other)
    with pytest.raises(Failure, match="has changed since"):
        KIND.job(moved, Workspace(Settings("torch"), None, tmp_path, {}, tmp_path.joinpath, None))


def test_a_users_file_is_refused_then_run_then_replayed_without_it(user):
    command = ("+experiment=time_to_accuracy", "only=mlp", "backend=jax", "optimizer=adam", "measure=quick")
    command += ("args.data=data/wines.csv", "args.label=Sorte")
    path = user.write("data/wines.csv", wines() + "viel;1;rot\n")
    assert "row 62, column 1 ('a')" in user.types(*command, status=2)

    path.write_bytes(wines().encode("cp1252"))
    (record,) = user.sweeps(*command, "measure.processes=2", "measure.max_processes=2")
    assert (record["status"], len(record["samples"])) == ("ok", 2)
    assert record["samples"][0] == [record["metrics"]["seconds_to_target"]]
    assert "test_accuracy" in user.printed

    path.unlink()
    user.types("replay", "out", "out=again")
    (again,) = user.records("again")
    assert (again["id"], again["metrics"]["epochs"]) == (record["id"], record["metrics"]["epochs"])
