"""ONNX files: quantised here or elsewhere, with given inputs, and behind a hub cache's links."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from mlbench.errors import Invalid
from tests import harness
from tests.exports.common import INT8, OPENVINO, ORT, with_quality
from tests.harness import check, check_together, definition, records

METRICS = Path(__file__).with_name("metrics.py")
DENSE = "(float[16, 64] x) => (float[16, 64] logits) { h = MatMul(x, w) t = Tanh(h) logits = MatMul(t, w) }"
WEIGHT = np.random.RandomState(0).standard_normal((64, 64)).astype(np.float32) / 8


def saved(path, text=DENSE, weight=WEIGHT, inputs=(), options=(), **save):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> model {text}')
    if weight is not None:
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path, **save)
    return definition(str(path), inputs, "file", options)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A file, and the same quantised elsewhere."""
    folder = tmp_path_factory.mktemp("pair")
    original = saved(folder / "original.onnx")
    shutil.copy(check(original, "onnxruntime", **INT8).job.spec.path, folder / "int8.onnx")
    return original, definition(str(folder / "int8.onnx"), kind="file")


def test_a_file_is_quantised_and_held_against_itself(pair):
    exact, *lossy = records(pair[0], [ORT, ORT | INT8, OPENVINO | INT8, ORT | {"quantize": "int4"}])
    assert exact.check.against == "reference" and exact.quality is None
    for each in lossy:
        assert (each.status, each.check.against, each.ratio.checked) == ("ok", "source", True)
        assert 0.95 < each.quality.cosine < 1 and each.quality.top1 > 0.5 and each.quality.kl > 0
        assert each.artifact.bytes < exact.artifact.bytes and "weak" not in each.notes
    assert lossy[2].quality.cosine < lossy[0].quality.cosine


def test_beyond_its_budget_it_is_a_mismatch_with_the_line_that_accepts_it(pair):
    exact, lossy = records(with_quality(pair[0], cosine=0.9999999), [ORT, ORT | INT8])
    assert (exact.status, lossy.status, lossy.seconds) == ("ok", "mismatch", None)
    assert f"its cosine is {lossy.quality.cosine:.4g}" in lossy.reason
    accepted = float(lossy.reason.rpartition("`quality: {cosine: ")[2].partition("}")[0])
    assert check(with_quality(pair[0], cosine=accepted), "onnxruntime", **INT8).status == "ok"


@pytest.mark.parametrize("order", [1, -1])
def test_an_int8_file_never_takes_its_original_down(order, pair):
    variants = dict([("original", pair[0]), ("int8", pair[1])][::order])
    original, int8 = check_together(variants, [ORT])[::order]
    assert (original.status, int8.status) == ("ok", "mismatch")
    assert "`quality: {cosine: 0.99" in int8.reason and "in that variant" in int8.reason


def test_with_quality_it_is_ranked_beside_it(pair):
    original, int8 = records({"original": pair[0], "int8": with_quality(pair[1], lossy=True)}, [ORT])
    assert (original.status, int8.status, int8.ratio.checked) == ("ok", "ok", True)
    assert int8.quality.budget == {"cosine": 0.95}


def test_lossy_variants_cannot_outvote_the_exact_one(pair, tmp_path):
    wrong = with_quality(saved(tmp_path / "wrong.onnx", weight=WEIGHT.T), lossy=True)
    outcomes = check_together({"a": wrong, "b": wrong, "c": wrong, "original": pair[0]}, [ORT])
    assert [each.status for each in outcomes] == ["mismatch"] * 3 + ["ok"]


def test_two_runtimes_may_round_a_quantised_file_differently(pair):
    outcomes = check_together(pair[1], [ORT, OPENVINO])
    assert [(each.status, each.verdict.against) for each in outcomes] == [("ok", "peers")] * 2
    assert check(pair[1], "onnxruntime", **INT8).status == "unsupported"


def test_the_users_metric_decides(pair):
    def outcome(name, at_least):
        return check(
            with_quality(pair[0], metric=f"{METRICS}:{name}", at_least=at_least), "onnxruntime", **INT8
        )

    passed, failed = outcome("agreement", 0.5), outcome("agreement", 1.5)
    assert passed.status == "ok" and passed.verdict.quality["metric"] == passed.verdict.quality["top1"]
    assert failed.status == "mismatch" and "metrics.py:agreement is" in failed.reason
    assert abs(outcome("first_input", -9).verdict.quality["metric"]) < 9
    assert "one finite number" in outcome("no_number", 0).reason


def test_calibration_on_the_checked_inputs_is_named_and_a_file_replaces_it(tmp_path):
    rows = np.random.RandomState(1).standard_normal((64, 64))
    np.save(tmp_path / "x.npy", rows[:16])
    np.save(tmp_path / "others.npy", rows[16:])
    np.save(tmp_path / "tiny.npy", rows[16:] / 100)
    inputs = {"x": {"shape": (16, 64), "file": str(tmp_path / "x.npy")}}

    def record(file):
        options = {"calibration": str(tmp_path / file)} if file else {}
        return records(saved(tmp_path / "m.onnx", inputs=inputs, options=options), [OPENVINO | INT8])[0]

    assert "`calibration`" in record(None).notes["calibration"]
    assert (others := record("others.npy")).status == "ok" and "calibration" not in others.notes
    assert record("tiny.npy").status == "mismatch"


def test_a_length_is_given_by_value_and_a_guessed_one_gets_a_note(tmp_path):
    text = "(float[4] x, int32[1] n) => (float[m] y) { k = Cast <to = 7> (n) y = Tile(x, k) }"
    (guessed,) = records(saved(tmp_path / "m.onnx", text, None), [ORT], steps=1)
    assert guessed.notes["guessed"].startswith("n got random")
    inputs = {"n": {"shape": (1,), "dtype": "int64", "value": [3], "range": (3, 4)}}
    given = saved(tmp_path / "m.onnx", text, None, inputs)
    assert check(given, "onnxruntime").evidence["out.0"].shape == (12,)
    assert "guessed" not in records(given, [ORT])[0].notes
    with pytest.raises(Invalid, match="these values are floats"):
        harness.comparison(
            saved(tmp_path / "m.onnx", text, None, {"n": {"shape": (1,), "value": [0.5]}}), [ORT]
        )


def test_weights_behind_links_are_checked_and_quantised(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    saved(tmp_path / "blobs/m.onnx", save_as_external_data=True, location="m.data")
    for name, blob in (("m.onnx", "1"), ("m.data", "2")):
        (tmp_path / "snapshot" / name).symlink_to(
            (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        )
    outcomes = check_together(
        definition(str(tmp_path / "snapshot/m.onnx"), kind="file"), [ORT, OPENVINO, ORT | INT8]
    )
    assert [(each.status, each.verdict.against) for each in outcomes] == [("ok", "reference")] * 2 + [
        ("ok", "source")
    ]


def test_a_metric_gets_its_arguments_by_name(pair):
    outcome = check(with_quality(pair[0], metric=f"{METRICS}:accuracy", at_least=0.5), "onnxruntime", **INT8)
    assert outcome.verdict.quality["metric"] == outcome.verdict.quality["top1"]


def test_without_an_exact_contender_a_budget_is_applied_or_said_not_to_be(pair):
    def outcomes(**budget):
        return check_together(with_quality(pair[1], **budget), [ORT, OPENVINO])

    assert all("`quality` was not applied" in each.verdict.scope for each in outcomes(cosine=0.9999))
    for at_least, status in ((0.1, "ok"), (9, "mismatch")):
        assert {each.status for each in outcomes(metric=f"{METRICS}:spread", at_least=at_least)} == {status}


def test_the_benchmarks_budget_applies_to_a_quantised_file(pair):
    variants = {name: with_quality(each, cosine=0.99) for name, each in zip("ab", pair, strict=True)}
    original, int8 = check_together(variants, [ORT])
    assert (original.status, original.verdict.quality, int8.status) == ("ok", None, "ok")
    assert int8.verdict.quality["budget"] == {"cosine": 0.99}


def test_a_calibration_file_that_changes_nothing_is_named(tmp_path):
    np.savez(tmp_path / "batch.npz", rows=np.random.RandomState(1).standard_normal((16, 64)))
    inputs = {"x": {"shape": (16, 64), "file": str(tmp_path / "batch.npz"), "key": "rows"}}
    written = saved(tmp_path / "m.onnx", inputs=inputs, options={"calibration": str(tmp_path / "batch.npz")})
    dynamic, static = records(written, [ORT | INT8, OPENVINO | INT8])
    assert "is not used" in dynamic.notes["calibration"] and "the same x" in static.notes["calibration"]
