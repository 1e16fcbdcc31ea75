import re
from pathlib import Path

import numpy as np
import pytest

from tests.harness import check, check_together, definition

THEIRS = Path(__file__).parent / "theirs"
FILE = THEIRS / "factories.py"
IMAGES, ROWS = {"x": [2, 3, 6, 6]}, {"x": [4, 3]}


def factory(name, inputs=ROWS, options=(), **args):
    return definition(
        {"torch": name if ":" in name else f"{FILE}:{name}"}, inputs, "factory", options, **args
    )


@pytest.mark.parametrize("mode", ["infer", "grad", "train"])
def test_contenders_are_checked_within_a_backend_despite_dropout(mode):
    entries = {"torch": f"{FILE}:block", "paddle": f"{THEIRS}/paddle_factories.py:block"}
    contenders = [
        {"backend": "torch", "layout": "nhwc"},
        {"backend": "torch", "dtype": "float64"},
        {"backend": "paddle"},
        {"backend": "paddle", "compile": "graph"},
    ]
    written = definition(entries, IMAGES, "factory", dropout=0.5)
    for outcome in check_together(written, [{**each, "mode": mode} for each in contenders]):
        assert (outcome.status, outcome.verdict.against) == ("ok", "peers"), outcome.reason
        assert "not across backends" in outcome.verdict.scope
        assert ("eval mode" in outcome.verdict.scope) == (mode != "infer")
        if mode != "infer":
            assert np.abs(outcome.evidence["grad.weight(4x3x3x3)#0"]).max() > 0


def test_backends_are_not_held_against_each_other():
    entries = {
        "torch": {"call": "torch.nn:Conv2d", "args": {"in_channels": 3}},
        "paddle": {"call": "paddle.nn:Conv2D", "args": {"in_channels": 3, "bias_attr": False}},
    }
    written = definition(entries, IMAGES, "factory", out_channels=2, kernel_size=[3, 3])
    outcomes = check_together(written, [{"backend": name} for name in entries])
    assert [(o.status, o.verdict.against) for o in outcomes] == [("ok", "none")] * 2
    for name, outcome in zip(entries, outcomes, strict=True):
        assert outcome.verdict.scope == (
            f"not checked: no other contender on {name} has the same weights, and no other backend gave "
            f"the same results. To check it, run another variant or setting on {name}"
        )
    assert [outcome.details["parameters"] for outcome in outcomes] == [56, 54]


def test_a_lone_factory_in_training_says_how_to_have_it_checked():
    written = definition({"torch": "torch.nn:Tanh"}, ROWS, "factory")
    (outcome,) = check_together(written, [{"backend": "torch", "mode": "grad"}])
    assert outcome.verdict.scope.endswith(
        "another variant or setting on torch. If only one of the two uses dropout, they cannot be compared"
    )


def test_a_keras_layer_is_made_in_the_dtype_that_was_asked_for():
    written = definition({"jax": "keras.layers:Dense"}, ROWS, "factory", units=2)
    outcomes = check_together(written, [{"backend": "jax", "dtype": d} for d in ("float32", "float16")])
    assert [(o.status, o.verdict.against) for o in outcomes] == [("ok", "peers")] * 2
    assert outcomes[1].evidence["out.0"].dtype == np.float16


@pytest.mark.parametrize(("layout", "last"), [("native", False), ("nhwc", True)])
def test_nhwc_is_channels_last(layout, last):
    written = factory("ShowsLayout", IMAGES, in_channels=3, out_channels=2, kernel_size=3)
    assert check(written, "torch", layout=layout).evidence["out.0"].tolist() == [last, last]


def test_weights_are_kept_only_on_request():
    x = check(factory("torch.nn:Identity"), "torch").evidence["out.0"]
    kept, seeded = (check(factory("ones", options={"keep_weights": keep}), "torch") for keep in (True, False))
    assert np.allclose(kept.evidence["out.0"][:, 0], x.sum(1), atol=1e-5)
    assert not np.allclose(seeded.evidence["out.0"][:, 0], x.sum(1), atol=1e-2)


def test_an_optimizer_that_differs_from_the_others_is_noted():
    outcome = check(factory("Dense"), "torch", mode="train", optimizer="rmsprop")
    assert any("after the square root" in note for note in outcome.inspection.notes)


@pytest.mark.parametrize("name", ["spectral", "Sparse"])
def test_training_copes_with_buffers_that_move_and_with_sparse_gradients(name):
    outcomes = check_together(factory(name), [{"backend": "torch", "mode": "train", "tag": t} for t in "ab"])
    assert [(o.status, o.verdict.against) for o in outcomes] == [("ok", "peers")] * 2


def test_a_dtype_that_nothing_follows_is_refused():
    written = factory("closure")
    fixed = {"x": written.inputs["x"].model_copy(update={"dtype": "float32"})}
    assert check(written, "torch", dtype="float64").status == "ok"
    assert (
        check(written.model_copy(update={"inputs": fixed}), "torch", dtype="float64").status == "unsupported"
    )


def test_a_lazy_module_gets_its_weights():
    assert check(factory("torch.nn:LazyLinear", out_features=2), "torch").details["parameters"] == 8


def test_a_module_that_is_always_random_is_said_to_be_unchecked():
    outcomes = check_together(factory("Noisy"), [{"backend": "torch", "tag": tag} for tag in "ab"])
    assert all(o.status == "ok" and "random" in o.verdict.scope for o in outcomes)


@pytest.mark.parametrize(
    ("written", "status", "words"),
    [
        (factory("torch.nn:ReLU", inplace=True), "mismatch", "changes its input x"),
        (factory("torch:get_num_threads"), "error", "returned int"),
        (factory("Dense", widht=2), "error", "widht"),
    ],
)
def test_what_is_caught(written, status, words):
    outcome = check(written, "torch")
    assert outcome.status == status and words in outcome.reason


def test_variants_share_weights_and_training_starts_afresh(user):
    user.write(
        "conf/experiment/mine.yaml",
        f"""
        benchmarks:
          dense:
            inputs: {{x: [4, 3]}}
            factory: {{torch: "{FILE}:Dense"}}
            variants:
              stock: {{factory: {{torch: "torch.nn:Linear"}}, args: {{in_features: 3, out_features: 2}}}}
              mine: {{}}
              wrong: {{args: {{factor: 2.0}}}}
              wider: {{args: {{width: 5}}}}
          activation:
            inputs: {{x: [4, 3]}}
            variants:
              module: {{factory: {{torch: "torch.nn:Tanh"}}}}
              plain: {{function: {{torch: "torch:tanh"}}}}
          counting: {{factory: {{torch: "{FILE}:Counting"}}, inputs: {{x: [4, 3]}}}}
        """,
    )
    records = user.sweeps("+experiment=mine", "mode=train", "measure=quick", status=1)
    found = {r["settings"]["variant"]: (r["status"], r["check"]["against"]) for r in records}
    assert {found[name] for name in ("stock", "mine", "module", "plain")} == {("ok", "peers")}
    assert (found["wrong"], found["wider"]) == (("mismatch", "peers"), ("ok", "none"))

    log = "".join(path.read_text() for path in (user.folder / "out").rglob("*.log"))
    calls = re.findall(r"call (\d+) bias (\S+)", log)
    starts = [bias for count, bias in calls if count == "1"]
    assert len(starts) > 5 and len(set(starts)) == 1 and len({bias for _, bias in calls}) > 1
