"""Keyword calls, chosen outputs, the user's loss, autocast and compile_options."""

import numpy as np
import pytest

from tests.exports.common import MODELS, ORT, TORCH, factory
from tests.harness import check, check_together

TOKENS = {
    "tokens": {"shape": (4, 3), "dtype": "int64", "range": (0, 100)},
    "scales": {"shape": (3,), "value": [0.5, 1.0, 2.0]},
}
LABELLED = {**TOKENS, "labels": {"shape": (4,), "dtype": "int64", "value": [1, 2, 3, 4]}}


def shapes(outcome):
    assert outcome.status == "ok", outcome.reason
    return [array.shape for name, array in outcome.evidence.items() if name.startswith("out.")]


def test_a_dataclass_with_a_cache_is_timed_and_the_cache_is_named():
    outcome = check(factory("Ranker", TOKENS), "torch")
    assert shapes(outcome) == [(4, 10), (4, 64)]
    assert outcome.inspection.output_names == ["logits", "hidden"]
    assert "Cache" in outcome.inspection.caveats["ignored"]


def test_outputs_are_chosen_in_the_order_given():
    outcome = check(factory("Ranker", TOKENS, outputs=["hidden", "logits"], keywords=True), "torch")
    assert shapes(outcome) == [(4, 64), (4, 10)] and "ignored" not in outcome.inspection.caveats
    assert shapes(check(factory("WithNumber", outputs=2), "torch")) == [(4, 8)]


def test_an_output_that_is_not_there_gets_the_list_of_those_that_are():
    outcome = check(factory("Ranker", TOKENS, outputs=["scores"]), "torch")
    assert outcome.status == "error" and "'scores'" in outcome.reason and "logits, hidden" in outcome.reason
    assert check(factory("Dense", outputs=["data"]), "torch").status == "error"


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("Number", {"x": (4, 8)}, [()]),
        ("OnlyCache", {"x": (4, 8)}, [(4, 8)]),
        ("WithoutInputs", {}, [(8, 8)]),
    ],
)
def test_other_results_are_timed(name, inputs, expected):
    assert shapes(check(factory(name, inputs), "torch")) == expected


def test_a_number_is_checked_in_an_export_too():
    assert [each.verdict.against for each in check_together(factory("Number"), [TORCH, ORT])] == [
        "source"
    ] * 2


def test_a_future_is_no_result():
    outcome = check(factory("Later"), "torch")
    assert outcome.status == "error" and "Future" in outcome.reason


@pytest.mark.parametrize("mode", ["grad", "train"])
def test_what_is_no_tensor_is_left_out_of_gradients(mode):
    outcome = check(factory("WithNumber"), "torch", mode=mode)
    assert outcome.status == "ok", outcome.reason
    assert np.abs(outcome.evidence["grad.weight(8x8)#0"]).min() > 0


def test_the_users_loss_is_what_is_evaluated_and_trained():
    written = factory("Ranker", LABELLED, loss=f"{MODELS}:cross_entropy", outputs=["logits"], keywords=True)
    logits = check(written, "torch").evidence["out.0"].astype(np.float64)
    right = np.mean(np.log(np.exp(logits).sum(1)) - logits[range(4), [1, 2, 3, 4]])
    assert check(written, "torch", mode="eval").evidence["out.0"] == pytest.approx(right, rel=1e-5)
    trained = check(written, "torch", mode="train", optimizer="adamw", learning_rate=0.01).evidence
    assert trained["loss"] == pytest.approx(right, rel=1e-5)
    assert trained["losses"][-1] < trained["losses"][0]


def test_a_label_does_not_slip_into_an_optional_parameter():
    written = factory("Masked", {"x": (4, 8), "target": (4, 8)}, loss=f"{MODELS}:error")
    assert check(written, "torch", mode="train").status == "ok"


def test_a_module_that_returns_its_loss_is_trained_on_it_once_it_is_named():
    own = check(factory("OwnLoss"), "torch").evidence["out.0"]
    assert "`loss`" in check(factory("OwnLoss"), "torch", mode="train").inspection.caveats["loss"]
    named = check(factory("OwnLoss", loss="loss"), "torch", mode="train")
    assert named.evidence["loss"] == pytest.approx(own) and "loss" not in named.inspection.caveats


@pytest.mark.parametrize("mode", ["eval", "train"])
def test_a_loss_must_be_one_number(mode):
    outcome = check(factory("Ranker", TOKENS, loss=f"{MODELS}:per_row"), "torch", mode=mode)
    assert outcome.status == "error" and "one number" in outcome.reason


def test_eval_needs_a_loss():
    outcome = check(factory("Dense"), "torch", mode="eval")
    assert outcome.status == "unsupported" and "`loss`" in outcome.reason


def test_autocast_computes_in_bfloat16_and_is_held_against_the_source():
    exact, mixed = check_together(factory("wider"), [TORCH, TORCH | {"autocast": "bfloat16"}])
    assert (exact.status, mixed.status, mixed.verdict.against) == ("ok", "ok", "source")
    assert (
        1e-4 < mixed.verdict.error < mixed.verdict.tolerance and 0.999 < mixed.verdict.quality["cosine"] < 1
    )


def test_autocast_trains_float32_weights():
    contenders = [
        TORCH | {"mode": "train"},
        TORCH | {"autocast": "bfloat16"},
        TORCH | {"autocast": "float16"},
    ]
    exact, mixed, unscaled = check_together(factory("wider"), contenders)
    assert [each.status for each in (exact, mixed, unscaled)] == ["ok", "ok", "unsupported"]
    assert 0 < abs(mixed.evidence["loss"] / exact.evidence["loss"] - 1) < 0.03


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"backend": "eager"}, "ok", ""),
        ({"backend": "eager", "fullgraph": True}, "error", "Data-dependent"),
        ({"mode": "fastest"}, "unsupported", "fastest"),
        ({"mode": "max-autotune", "no_such": 1}, "unsupported", "no_such"),
    ],
)
def test_compile_options_reach_the_compiler(options, status, words):
    outcome = check(factory("Branching"), "torch", compile="jit", compile_options=options)
    assert outcome.status == status and words in (outcome.reason or "")


def test_a_spare_input_that_may_be_a_misspelt_parameter_is_named():
    written = factory("Masked", {"x": (4, 8), "target": (4, 8)}, loss=f"{MODELS}:error")
    assert "meant for mask" in check(written, "torch").inspection.caveats["withheld"]
    labelled = factory("Ranker", LABELLED, loss=f"{MODELS}:cross_entropy")
    assert "withheld" not in check(labelled, "torch").inspection.caveats


def test_a_dataclass_and_a_dict_have_positions_too():
    assert shapes(check(factory("Ranker", TOKENS, outputs=[1]), "torch")) == [(4, 64)]
    assert shapes(check(factory("OwnLoss", outputs=[0]), "torch")) == [()]


def test_one_compile_option_is_an_axis(user):
    user.write("conf/experiment/m.yaml", "benchmarks: {m: {op: relu, inputs: {x: [4]}}}")
    planned = user.types(
        "plan", "+experiment=m", "backend=inductor", "compile_options.mode=default,max-autotune"
    )
    assert "default" in planned and "max-autotune" in planned
