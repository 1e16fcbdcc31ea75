import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from mlbench.checking import peers, training
from mlbench.kinds.layer import signatures
from mlbench.worker import errors, values
from mlbench.worker.optimizers import OPTIMIZERS
from mlbench.worker.process.session import Session
from tests import harness
from tests.harness import check, check_together, definition

BACKENDS = ("tf", "jax", "torch")


def layer(name, inputs, **args):
    return definition(name, inputs, kind="layer", **args)


DENSE = layer("Dense", {"x": (4, 5)}, units=3)
RELU = layer("ReLU", {"x": (4, 5)})


def everywhere(written, backends=BACKENDS, against="peers", **settings):
    outcomes = check_together(written, [{"backend": name, **settings} for name in backends])
    assert [(each.status, each.reason) for each in outcomes] == [("ok", None)] * len(backends)
    assert {each.verdict.against for each in outcomes} == {against}
    return outcomes


def agree(found, expected):
    return peers.agree(found, expected, OPTIMIZERS["sgd"], ["float32"] * 2, None)


def drawn(name, shape, scale=1.0):
    return values.draw(0, name, shape, "float32", scale=scale)


X = drawn("x", (4, 5))
Y = X @ drawn("w0.kernel", (5, 3), 5**-0.5) + drawn("w1.bias", (3,), 0.1)


def test_infer_has_the_seeded_weights():
    for outcome in everywhere(DENSE):
        np.testing.assert_allclose(outcome.evidence["out.0"], Y, atol=1e-5)


def test_grad_is_the_product_with_the_cotangent():
    cotangent = values.cotangent(0, 0, (4, 3), "float32")
    for outcome in everywhere(DENSE, mode="grad"):
        assert outcome.evidence["grad.x"].any()
        np.testing.assert_allclose(outcome.evidence["grad.w0.kernel"], X.T @ cotangent, atol=1e-5)


def test_train_is_a_step_on_the_mean_squared_error():
    error = Y - values.target(0, 0, (4, 3), "float32")
    for outcome in everywhere(DENSE, mode="train"):
        np.testing.assert_allclose(outcome.evidence["loss"], np.mean(error**2), rtol=1e-5)
        update = -0.01 * X.T @ (2 * error / error.size)
        np.testing.assert_allclose(outcome.evidence["update.w0.kernel"], update, atol=1e-6)


def test_a_layer_without_weights_differentiates_its_inputs():
    error = np.maximum(X, 0) - values.target(0, 0, (4, 5), "float32")
    for outcome in everywhere(RELU, mode="train"):
        np.testing.assert_allclose(outcome.evidence["grad.x"], 2 * error * (X > 0) / X.size, atol=1e-6)


@pytest.mark.parametrize(("written", "prefixes"), [(DENSE, ("grad.", "update.")), (RELU, ("grad.",))])
def test_a_doubled_missing_or_nan_gradient_is_caught(written, prefixes):
    right = check(written, "torch", mode="train").evidence
    assert not agree(right, right).problem
    for factor in (2, 0, np.nan):
        wrong = {
            name: array * factor if name.startswith(prefixes) else array for name, array in right.items()
        }
        assert agree(wrong, right).problem
    assert agree(
        {name: array for name, array in right.items() if not name.startswith("grad.")}, right
    ).problem


def test_an_update_that_ignores_its_gradient_is_caught():
    right = check(DENSE, "torch", mode="train").evidence
    wrong = {**right, "steps.w0.kernel": right["steps.w0.kernel"] * np.array([1, 1, 2])[:, None, None]}
    assert "gradients call for" in agree(wrong, right).problem


@pytest.mark.parametrize("optimizer", ["momentum", "adam", "rmsprop", "adadelta"])
def test_optimizers_follow_their_formulas(optimizer):
    outcome, _ = everywhere(DENSE, ("tf", "torch"), mode="train", optimizer=optimizer)
    assert "optimizer's formulas" in outcome.verdict.scope


def test_adamw_decays_the_weights_at_the_given_rate():
    adamw = replace(OPTIMIZERS["adamw"], learning_rate=0.002)
    for outcome in everywhere(DENSE, mode="train", optimizer="adamw", learning_rate=0.002):
        assert outcome.verdict.scope.endswith("optimizer's formulas")
        assert training.follows(outcome.evidence, adamw, "float32").problem is None
        assert training.follows(outcome.evidence, replace(adamw, weight_decay=0.02), "float32").problem


SEQUENCES = {"x": (2, 3, 4)}


@pytest.mark.parametrize(
    "written",
    [
        layer("Dot", {"x": (2, 3, 4), "y": (2, 4, 5)}, options={"as_list": True}, axes=[2, 1]),
        layer("MultiHeadAttention", {"query": (2, 3, 4), "value": (2, 5, 4)}, num_heads=2, key_dim=2),
        layer("Embedding", {"x": (2, 3)}, input_dim=7, output_dim=2),
        layer("TimeDistributed", SEQUENCES, layer={"layer": "Dense", "args": {"units": 2}}),
        layer("SimpleRNN", SEQUENCES, units=2, return_state=True, stateful=True),
        layer("BatchNormalization", SEQUENCES),
    ],
    ids=lambda written: written.target,
)
def test_backends_agree(written):
    everywhere(written, mode="train")


def test_moving_statistics_are_compared():
    right = check(layer("BatchNormalization", SEQUENCES), "torch", mode="train").evidence
    other = check(layer("BatchNormalization", SEQUENCES, momentum=0.9), "torch", mode="train").evidence
    assert "moving_mean" in agree(other, right).problem


def test_random_layers_are_checked_by_statistics():
    dropout = layer("Dropout", {"x": (64, 64)}, rate=0.5)
    right = everywhere(dropout, against="statistics", mode="train")[0].evidence
    for other in (
        layer("Dropout", {"x": (64, 64)}, rate=0.45),
        layer("GaussianDropout", {"x": (64, 64)}, rate=0.5),
        layer("Dropout", {"x": (64, 64)}, rate=0.0),
    ):
        verdict = agree(check(other, "torch", mode="train").evidence, right)
        assert verdict.problem and verdict.against == "statistics"
    for factor in (2, 0, np.nan):
        assert agree({**right, "draws.grad.x": right["draws.grad.x"] * factor}, right).problem
    # It does nothing in inference, so there its values are compared.
    assert any("no data is moved" in note for note in everywhere(dropout)[2].inspection.notes)


def test_a_lone_contender_is_not_checked():
    verdict = check(DENSE, "torch").verdict
    assert verdict.against == "none" and "no other contender" in verdict.scope


def test_dtype_is_the_policy():
    for outcome in everywhere(DENSE, dtype="float64"):
        assert outcome.evidence["out.0"].dtype == np.float64
    assert "underflows" in check(DENSE, "torch", mode="train", dtype="float16", optimizer="adam").reason


def test_jit_is_applied_or_refused():
    rotation = layer("RandomRotation", {"x": (1, 4, 4, 1)}, factor=0.1)
    assert check(rotation, "tf", mode="train", compile="jit").status == "unsupported"
    assert "would not jit-compile RandomRotation" in check(rotation, "jax").inspection.notes[0]


IDS = {"x": {"shape": (4, 3), "dtype": "int32", "range": (0, 9)}}


@pytest.mark.parametrize(
    ("written", "mode"),
    [
        (layer("Hashing", IDS, num_bins=4), "infer"),
        (layer("IntegerLookup", IDS, vocabulary=[1, 2, 3]), "infer"),
        (layer("RandomCrop", {"x": (2, 8, 8, 3)}, height=4, width=4), "grad"),
        (layer("RandomCrop", {"x": (2, 8, 8, 3)}, height=4, width=4), "train"),
    ],
)
def test_a_layer_that_cannot_be_forced_to_compile_is_unsupported(written, mode):
    outcome = check(written, "jax", mode=mode, compile="jit")
    assert outcome.status == "unsupported"
    assert "supports_jit=False" in outcome.reason and "\x1b" not in outcome.reason


def test_what_fails_without_compiling_too_stays_an_error():
    faulty = layer("IntegerLookup", IDS, vocabulary=[1], num_oov_indices=0)
    assert [check(faulty, "jax", compile=each).status for each in ("eager", "jit")] == ["error"] * 2


def test_reasons_have_no_escape_codes():
    error = ValueError("\x1b[1mbold\x1b[0m \x1b]8;;file:///a\x1b\\link\x1b]8;;\x07 \x1b[38;5;9mred\x1b")
    assert errors.summary(error) == "ValueError: bold link red"


@pytest.mark.parametrize(("written", "mode"), [(DENSE, "infer"), (DENSE, "train"), (RELU, "train")])
def test_the_keras_loop_counts_whole_batches_after_the_first(written, mode):
    for outcome in everywhere(written, mode=mode, loop="keras", num_samples=18):
        assert (outcome.first.batches_per_call, outcome.settings["num_samples"]) == (3, 16)
        assert 0 < outcome.first.seconds < outcome.first.first_call_seconds
    assert "8 or more" in check(written, "torch", mode=mode, loop="keras", num_samples=7).reason


def test_the_worker_names_the_nearest_too(monkeypatch):
    monkeypatch.setattr(signatures, "layers", dict)
    assert "Did you mean 'Dense'?" in check(layer("Dens", {"x": (1, 1)}), "torch").reason
    assert "Did you mean 'use_bias'?" in check(layer("Dense", {"x": (1, 1)}, units=1, bias=0), "torch").reason


def test_list_arguments_do_not_import_tensorflow():
    written = layer("Reshape", {"x": (2, 4)}, target_shape=[2, 2])
    # Naming an interpreter gives it the server that a user's run has, and not the tests' shared one.
    assert check(written, "jax", interpreter=sys.executable, mode="train").status == "ok"
    _, worker = harness.pool().parked.popitem()
    worker.resume()
    assert not worker.ask(Session.call, "sys:modules.__contains__", "tensorflow")
    worker.close()


@pytest.mark.parametrize("mode", ["infer", "grad", "train"])
def test_a_saved_model_runs_with_its_own_weights(keras_models, mode):
    for outcome in everywhere(
        definition(str(keras_models / "two.keras"), kind="file"), mode=mode, batch_size=2
    ):
        assert mode == "train" or outcome.evidence["out.0"].tolist() == [[3, 4]] * 2


def test_a_saved_model_with_dropout_is_found_to_be_random(keras_models):
    saved = definition(str(keras_models / "random.keras"), kind="file")
    everywhere(saved, batch_size=2)
    for outcome in everywhere(saved, against="statistics", mode="train", batch_size=2):
        assert "steps.w0.kernel" in outcome.evidence


def test_corrupt_weights_are_a_clear_error(keras_models):
    with (
        zipfile.ZipFile(keras_models / "two.keras") as good,
        zipfile.ZipFile(keras_models / "bad.keras", "w") as bad,
    ):
        for name in good.namelist():
            bad.writestr(name, good.read(name)[: 500 if name.endswith(".h5") else None])
    outcome = check(definition(str(keras_models / "bad.keras"), kind="file"), "torch")
    assert outcome.status == "error" and "cannot load bad.keras" in outcome.reason


def test_call_styles(user):
    records = user.sweeps("+experiment=keras_call_styles", "backend=jax", "measure=quick")
    assert {record["settings"]["variant"] for record in records} == {"subclassed", "functional", "sequential"}
    assert {(r["status"], r["check"]["against"], r["check"]["error"]) for r in records} == {
        ("ok", "peers", 0)
    }
    assert all(record["items_per_second"] for record in records)
