"""What a contender is held against, and the wrong programs that a budget or given inputs could hide."""

import numpy as np
import pytest

from tests.exports.common import MODELS, ORT, ROWS, TORCH, factory, with_quality
from tests.harness import check_together, definition, records

UNIT_ROWS = {"x": {"shape": (4, 8), "value": np.eye(4, 8).tolist()}}


@pytest.mark.parametrize("contenders", [[TORCH], [TORCH, ORT]])
def test_a_lossy_variant_that_is_written_first_is_not_the_source(contenders):
    variants = {"lossy": with_quality(factory("Rounded"), lossy=True), "exact": factory("Dense")}
    found = records(variants, contenders)
    assert {each.status for each in found} == {"ok"}
    for each in found:
        assert (each.quality is not None) == (each.contender["variant"] == "lossy")
        assert each.quality is None or 0.999 < each.quality.cosine < 1 - 1e-8


def test_given_inputs_do_not_hide_a_remembered_result():
    (record,) = records(factory("Remembering", UNIT_ROWS), [TORCH])
    assert record.status == "mismatch" and "remembers its result" in record.reason


def test_code_may_refuse_all_but_the_given_inputs():
    (record,) = records(factory("NeedsUnitRows", UNIT_ROWS), [TORCH])
    assert record.status == "ok", record.reason


@pytest.mark.parametrize("rows", [1, 4])
def test_a_constant_fails_although_it_is_within_the_budget(rows):
    exact, constant = (factory("OnlyBiases", {"x": (rows, 8)}, {"uses_inputs": each}) for each in (1, 0))
    found = records({"exact": exact, "constant": with_quality(constant, lossy=True)}, [TORCH])
    assert [each.status for each in found] == ["ok", "mismatch"]
    assert "the same" in found[1].reason


@pytest.mark.parametrize("contender", [TORCH, ORT])
def test_outputs_are_paired_by_name(contender):
    variants = {
        "original": factory("Span"),
        "again": factory("Span", args={"crossed": False}),
        "reordered": factory("Span", args={"order": ["end", "start"]}),
        "crossed": factory("Span", args={"order": ["end", "start"], "crossed": True}),
    }
    assert [each.status for each in check_together(variants, [contender])] == ["ok"] * 3 + ["mismatch"]


def test_a_half_is_held_against_its_own_frameworks_model():
    entries = {"torch": f"{MODELS}:Dense", "jax": "tests.settings.examples:plain_model"}
    written = with_quality(definition(entries, {"x": (8, 8)}, "factory"), cosine=0.99)
    outcomes = check_together(written, [{"backend": "jax"}, TORCH, TORCH | {"dtype": "bfloat16"}])
    assert [each.status for each in outcomes] == ["ok"] * 3
    assert 0.999 < outcomes[2].verdict.quality["cosine"] < 1


def test_a_runtime_does_not_condemn_a_keras_model_that_draws_other_weights_on_jax():
    target = f"{MODELS.parents[1] / 'keras/save_models.py'}:of_each_backend"
    written = definition({"jax": target}, ROWS, "factory", {"keep_weights": True})
    own, export = check_together(written, [{"backend": "jax"}, ORT])
    assert (own.status, export.status) == ("ok", "ok")
    assert (own.verdict.against, export.verdict.against) == ("none", "source")


def test_an_export_follows_its_variables_and_must_still_compute_the_same():
    outcomes = check_together(factory("Switched"), [ORT | {"env.FACTOR": each} for each in "12"])
    assert [each.status for each in outcomes] == ["ok", "mismatch"]
    assert np.allclose(2 * outcomes[0].evidence["out.0"], outcomes[1].evidence["out.0"])
