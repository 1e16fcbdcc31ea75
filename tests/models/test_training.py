"""Whole optimizer steps on each framework, and the check that is made of them."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from mlbench.checking import training
from mlbench.checking.references import graph_training
from mlbench.worker.optimizers import OPTIMIZERS
from tests.harness import check, check_together, definition
from tests.models import probes
from tests.operators.local import Local, chain

BACKENDS = ("tf", "jax", "torch", "paddle")
RESNET = definition("resnet", kind="model", size=8, image_size=24, classes=10)
ENCODER = definition("transformer", kind="model", timesteps=3, hidden_size=8, heads=2)
DENSE = definition("multi_shard", kind="model", hidden_size=16, depth=1)
MLP = definition("mlp", kind="model", input_size=32, hidden_size=16, layers=1)
SMALL = {"mode": "train", "batch_size": 2}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sgd", [-0.02, 0.01]),
        ("momentum", [-0.02, -0.008]),
        ("adam", [-0.001, -0.001 * (0.08 / 0.19) / (0.004996 / 0.001999) ** 0.5]),
        ("rmsprop", [-0.002 / 0.4**0.5, 0.001 / 0.46**0.5]),
        ("adadelta", [-2 * (1e-6 / 0.2) ** 0.5, (2e-6 / 0.24) ** 0.5]),
    ],
)
def test_the_formulas_give_what_one_works_out_by_hand(name, expected):
    found = training.updates(OPTIMIZERS[name], np.array([[2.0], [-1.0]]))
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_native_optimizers_follow_the_formulas_on_supplied_gradients_and_reset(backend):
    # The smallest are where the place of epsilon matters.
    gradients = np.random.default_rng(0).normal(size=(4, 8)) * 10.0 ** np.arange(-7, 1)
    found = probes.ask(backend, "supplied", gradients=gradients.tolist())
    for name, optimizer in OPTIMIZERS.items():
        expected = training.updates(optimizer, gradients, backend == "torch").cumsum(axis=0)
        expected[1:] += training.decays(optimizer, expected[:-1]).cumsum(axis=0)
        first, again = found[name]
        np.testing.assert_allclose(first, expected, rtol=2e-4, err_msg=name)
        assert first == again, name


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_resnet_trains_as_the_reference_says(backend):
    outcome = check(RESNET, backend, optimizer="adam", **SMALL)
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference"), outcome.reason
    assert "gradients against the reference" in outcome.verdict.scope


@pytest.mark.parametrize("backend", BACKENDS)
def test_adamw_is_told_from_adam_on_each_backend(backend):
    adamw, adam = (check(MLP, backend, optimizer=name, **SMALL) for name in ("adamw", "adam"))
    assert (adamw.status, adam.status) == ("ok", "ok"), adamw.reason
    assert adamw.verdict.scope.endswith(training.FORMULAS)
    assert "weight decay" in Local(MLP, optimizer="adamw", **SMALL).truth()(adam.evidence).problem


@pytest.mark.parametrize(
    ("native", "options", "right"),
    [
        ("AdamW", {"weight_decay": 0.01}, True),
        ("Adam", {"weight_decay": 0.01}, False),
        ("AdamW", {"weight_decay": 0.004}, False),
        ("AdamW", {"weight_decay": 0.02}, False),
    ],
)
def test_coupled_decay_and_another_factor_are_no_adamw(native, options, right):
    local = Local(MLP, optimizer="adamw", **SMALL)
    arrays = {name: array.tolist() for name, array in local.arrays.items()}
    found = probes.ask("torch", "with_native", local.graph, arrays=arrays, native=native, options=options)
    problem = local.truth()({name: np.float32(array) for name, array in found.items()}).problem
    assert problem is None if right else "step 1 of adamw" in problem


def test_rows_that_only_decay_do_not_outvote_a_wrong_update():
    # The one value with a gradient is zero, so that it has no decay to show the fault.
    gradients = np.eye(1, 100)
    weights = 1 - gradients
    adamw = OPTIMIZERS["adamw"]

    def problem(factor):
        moves = factor * training.updates(adamw, gradients) + training.decays(adamw, weights)
        steps = np.stack([weights, gradients, moves])
        return training.follows({"steps.table": steps}, adamw, "float32").problem

    assert problem(1) is None
    assert "table" in problem(2)


def test_a_decay_that_rounding_hides_is_said_to_be_unchecked():
    outcome = check(MLP, "torch", optimizer="adamw", learning_rate=1e-6, **SMALL)
    assert outcome.status == "ok", outcome.reason
    assert "weight decay is too small to see" in outcome.verdict.scope


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "adadelta"])
def test_the_learning_rate_reaches_the_trainer_and_the_check(backend, optimizer):
    outcome = check(MLP, backend, optimizer=optimizer, learning_rate=0.03, **SMALL)
    assert outcome.status == "ok", outcome.reason
    assert "step 1" in Local(MLP, optimizer=optimizer, **SMALL).truth()(outcome.evidence).problem


@pytest.mark.parametrize(
    ("written", "backend", "settings"),
    [
        (ENCODER, "torch", {"optimizer": "rmsprop"}),
        (ENCODER, "paddle", {"compile": "graph", "optimizer": "adam"}),
        (DENSE, "paddle", {"dtype": "float64", "optimizer": "momentum"}),
        (DENSE, "torch", {"dtype": "bfloat16"}),
        (DENSE, "tf", {"compile": "eager", "optimizer": "adadelta"}),
        (definition("embedding", {"table": (50, 4), "index": (7,)}), "tf", {}),
        (definition("embedding", {"table": (50, 4), "index": (7,)}), "tf", {"optimizer": "adamw"}),
        (definition("topk", {"x": (4, 9)}, k=2), "torch", {}),
        (definition("pool2d", {"x": (2, 3, 8, 8)}, type="max", kernel=2), "torch", {"dtype": "bfloat16"}),
        # Every gradient of this one vanishes.
        (chain({"x": (8, 5)}, ("softmax", "x", "h"), ("reduce_sum", "h", "y")), "paddle", {}),
    ],
)
def test_awkward_steps_pass(written, backend, settings):
    outcome = check(written, backend, mode="train", **settings)
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference"), outcome.reason


@pytest.mark.parametrize(
    ("written", "backend", "settings", "words"),
    [
        (definition("one_hot", {"index": (4,)}, depth=3), "torch", {}, "nothing to differentiate"),
        (DENSE, "torch", {"dtype": "float16", "optimizer": "adam"}, "underflow"),
        (DENSE, "numpy", {}, "no mode=train"),
    ],
)
def test_what_cannot_train_says_why(written, backend, settings, words):
    outcome = check(written, backend, mode="train", **settings)
    assert outcome.status == "unsupported"
    assert words in outcome.reason


@functools.cache
def trained(optimizer):
    """Real evidence, and a function that makes an oracle for it."""
    outcome = check(RESNET, "torch", optimizer=optimizer, **SMALL)
    local = Local(RESNET, optimizer=optimizer, **SMALL)

    def oracle(**changes):
        stated = replace(OPTIMIZERS[optimizer], **changes)
        return graph_training.oracle(local.graph, local.arrays, local.settings, stated)

    return outcome.evidence, oracle


def spoiled(evidence, name, factor, gradient=False):
    """As if one weight's updates, and perhaps the gradients behind them, were so many times too large."""
    scaling = np.array([1, factor if gradient else 1, factor])[:, None, None]
    return evidence | {
        f"update.{name}": evidence[f"update.{name}"] * factor,
        f"grad.{name}": evidence[f"grad.{name}"] * (factor if gradient else 1),
        f"steps.{name}": evidence[f"steps.{name}"] * scaling,
    }


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_wrong_update_or_learning_rate_is_caught(optimizer):
    evidence, oracle = trained(optimizer)
    judge, name = oracle(), "stage1/block0/conv1/weight"
    assert judge(evidence).problem is None
    for factor in (2, 0, np.nan):
        assert name in judge(spoiled(evidence, name, factor)).problem
    assert "missing" in judge({k: v for k, v in evidence.items() if k != f"update.{name}"}).problem
    assert "step 1" in oracle(learning_rate=1.2 * OPTIMIZERS[optimizer].learning_rate)(evidence).problem


def test_a_wrong_loss_or_lost_momentum_is_caught():
    evidence, oracle = trained("momentum")
    assert "loss" in oracle()(evidence | {"loss": evidence["loss"] * 1.001}).problem
    assert "step 2" in oracle(momentum=0.0)(evidence).problem
    assert "loop" in oracle()(evidence | {"looped": np.repeat(evidence["loss"], 5)}).problem


@pytest.mark.parametrize("name", ["stem/conv/weight", "stage2/block0/conv0/norm/bias", "head/bias"])
@pytest.mark.parametrize("factor", [2, 0, -1])
def test_one_wrong_gradient_among_many_is_caught_and_named(name, factor):
    evidence, oracle = trained("sgd")
    wrong, judge = spoiled(evidence, name, factor, gradient=True), oracle()
    assert name in judge(wrong).problem
    # Directions that a wrong contender shaped are not kept, and those of a right one catch it too.
    assert judge(evidence).problem is None
    assert name in judge(wrong).problem


def test_in_bfloat16_a_turned_gradient_is_checked_by_size_and_a_scaled_one_fails():
    settings = {"dtype": "bfloat16", **SMALL}
    evidence, local = check(RESNET, "torch", **settings).evidence, Local(RESNET, **settings)
    judge = graph_training.oracle(local.graph, local.arrays, local.settings, OPTIMIZERS["sgd"])
    noise = np.random.default_rng(0)

    def changed(scale, apart):
        gradients = {key: g for key, g in evidence.items() if key.startswith("grad.")}
        wrong = {
            key: scale * g + apart * g.std() * noise.normal(size=g.shape) for key, g in gradients.items()
        }
        return judge(evidence | wrong)

    assert "loss and gradients against the reference" in changed(1, 0).scope
    turned = changed(0.85, 0.55)
    assert turned.problem is None
    assert "gradients by size only" in turned.scope
    for scale, apart in ((2, 0), (0.5, 0), (-1, 0), (0, 1)):
        assert "the gradient is wrong" in changed(scale, apart).problem


def test_plain_updates_are_enough_for_sgd_but_not_for_adam():
    def updates(evidence):
        return {key: array for key, array in evidence.items() if key == "loss" or key.startswith("update.")}

    evidence, oracle = trained("sgd")
    assert oracle()(updates(evidence)).problem is None
    assert "head/weight" in oracle()(updates(spoiled(evidence, "head/weight", 2))).problem
    evidence, oracle = trained("adam")
    assert "no gradients" in oracle()(updates(evidence)).problem


def test_beyond_the_reference_peers_decide(monkeypatch):
    monkeypatch.setattr(graph_training, "MOST_AT_ONCE", 0)
    contenders = [{"backend": name, "optimizer": "rmsprop", **SMALL} for name in ("torch", "paddle")]
    torch, paddle = check_together(RESNET, contenders)
    assert (torch.status, paddle.status, torch.verdict.against) == ("ok", "ok", "peers")
    assert "against peers" in torch.verdict.scope

    def agree(found):
        return training.agree(found, paddle.evidence, OPTIMIZERS["rmsprop"], ["float32"])

    assert "head/weight" in agree(spoiled(torch.evidence, "head/weight", 2)).problem
    assert "grad.head/bias" in agree(torch.evidence | {"grad.head/bias": np.zeros(10)}).problem


def test_with_neither_reference_nor_peer_the_formulas_still_hold(monkeypatch):
    monkeypatch.setattr(graph_training, "MOST_AT_ONCE", 0)
    outcome = check(RESNET, "torch", optimizer="adam", **SMALL)
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference")
    assert "gradients are too large" in outcome.verdict.scope
    local = Local(RESNET, optimizer="adam", **SMALL)
    partial = local.truth().partial
    assert "head/bias" in partial(spoiled(outcome.evidence, "head/bias", 2)).problem
