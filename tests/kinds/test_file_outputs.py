"""ONNX files whose outputs are not tensors of one shape, and what is read of a file for their check."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from mlbench.kinds.onnx_file import reading
from mlbench.kinds.shared.signature import Unsuitable
from mlbench.settings import Measure
from mlbench.worker.parts.onnx_outputs import as_array
from tests import harness
from tests.harness import check, check_together, definition

CLASSIFIER = """(float[N, 2] x) => ({label}[N] label, seq(map({label}, float)) probabilities) {{
    label, p = ai.onnx.ml.LinearClassifier<classlabels_{kind} = {classes}, post_transform = "SOFTMAX",
        coefficients = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], intercepts = [0.0, 0.1, 0.2]>(x)
    probabilities = ai.onnx.ml.ZipMap<classlabels_{keys} = {classes}>(p) }}"""
NAMED = CLASSIFIER.format(label="string", kind="strings", keys="strings", classes='["dog", "ant", "cat"]')
NUMBERED = CLASSIFIER.format(label="int64", kind="ints", keys="int64s", classes="[10, 2, 3]")
NOISY = "noise = RandomNormalLike(x) above = Greater(noise, x) y = NonZero(above)"
POSITIVE = "r = Relu(x) y = NonZero(r)"


@pytest.fixture
def saved(tmp_path):
    def save(text, **inputs):
        header = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 1, "com.microsoft": 1]>'
        onnx.save(onnx.parser.parse_model(f"{header} model {text}"), tmp_path / "model.onnx")
        return definition(str(tmp_path / "model.onnx"), inputs, kind="file")

    return save


def is_bound(outcome):
    assert outcome.status == "ok", outcome.reason
    return not any("session.run is timed" in note for note in outcome.inspection.notes)


@pytest.mark.parametrize(
    ("output", "body", "against"),
    [
        ("int64[1, n]", NOISY, "none"),
        ("int64[1, n]", POSITIVE, "reference"),
        # As an exporter that traces may declare it.
        ("int64[1, 5]", POSITIVE, "reference"),
    ],
)
def test_outputs_whose_shape_varies_are_not_bound(saved, output, body, against):
    outcome = check(saved(f"(float[256] x) => ({output} y) {{ {body} }}"), "onnxruntime")
    assert not is_bound(outcome) and outcome.verdict.against == against


@pytest.mark.parametrize(
    "graph",
    [
        "(float[?, 8] x) => (float[?, 8] y) { y = Relu(x) }",
        "(float[N, 8] x) => (float[N, 8] y) { y = RandomNormalLike(x) }",
        f"(float[256] x) => (int64[1, 1] z) {{ {POSITIVE} z = ReduceSum(y) }}",
    ],
)
def test_outputs_of_one_shape_stay_bound(saved, graph):
    assert is_bound(check(saved(graph), "onnxruntime"))


@pytest.mark.parametrize("text", [NAMED, NUMBERED], ids=["named", "numbered"])
def test_a_classifiers_maps_are_checked_in_key_order(saved, text):
    outcome = check(saved(text), "onnxruntime", batch_size=16)
    assert not is_bound(outcome) and outcome.verdict.against == "reference"
    labels, probabilities = outcome.evidence["out.0"], outcome.evidence["out.1"]
    keys = as_array(np.array(["ant", "cat", "dog"] if text == NAMED else [2, 3, 10]))
    assert len(set(labels)) == 3 and np.array_equal(keys[probabilities.argmax(1)], labels)


@pytest.mark.parametrize(
    ("output", "body", "shape"),
    [
        ("seq(float[1])", "y = SplitToSequence(x)", (8, 1)),
        ("seq(float[n])", "s = Constant<value = int64[2] {3, 5}>() y = SplitToSequence(x, s)", (8,)),
        ("optional(float[8])", "y = Optional(x)", (8,)),
    ],
)
def test_sequences_and_optionals_are_checked(saved, output, body, shape):
    outcome = check(saved(f"(float[8] x) => ({output} y) {{ {body} }}"), "onnxruntime")
    assert not is_bound(outcome) and outcome.verdict.against == "reference"
    assert outcome.evidence["out.0"].shape == shape


def test_openvino_has_no_maps_and_its_strings_are_checked(saved):
    refused = check(saved(NUMBERED), "openvino")
    assert refused.status == "unsupported" and "probabilities is a map" in refused.reason
    body = 'names = Constant<value = string[2] {"ant", "cät"}>() i = ArgMax(x) y = Gather(names, i)'
    outcome = check(saved(f"(float[2, 8] x) => (string[1, 8] y) {{ {body} }}"), "openvino")
    assert (outcome.status, outcome.verdict and outcome.verdict.against) == ("ok", "reference"), (
        outcome.reason
    )


def test_other_labels_are_a_mismatch(saved, tmp_path):
    ours = saved(NAMED)
    Path(ours.target).rename(tmp_path / "ours.onnx")
    variants = {
        "ours": definition(str(tmp_path / "ours.onnx"), kind="file"),
        "theirs": saved(NAMED.replace("dog", "dot")),
    }
    contenders = [{"backend": "onnxruntime", "variant": name, "batch_size": 16} for name in variants]
    assert "mismatch" in [each.status for each in check_together(variants, contenders)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", [NAMED, *(f"(float[256] x) => (int64[1, n] y) {{ {body} }}" for body in (NOISY, POSITIVE))]
)
def test_unbound_outputs_are_timed(saved, text):
    comparison = harness.comparison(saved(text), [{"backend": "onnxruntime"}], measure=Measure(seconds=0.1))
    (record,) = harness.engine().run(comparison)
    assert record.status == "ok", record.reason


@pytest.mark.parametrize(("length", "inputs"), [("p", {"past": (1, 0, 16)}), ("0", {})])
def test_an_empty_cache(saved, length, inputs):
    text = f"""(float[1, {length}, 16] past, float[1, 1, 16] x) => (float[1, q, 16] y, float[1, r, 16] same)
        {{ y = Concat<axis = 1>(past, x) same = Neg(past) }}"""
    outcome = check(saved(text, **inputs), "onnxruntime")
    assert is_bound(outcome) and outcome.verdict.against == "reference"
    assert [array.shape for array in outcome.evidence.values()] == [(1, 1, 16), (1, 0, 16)]


def test_the_signature_names_each_output(saved):
    signature = reading.read(Path(saved(NAMED).target))
    assert (signature.outputs, signature.precision) == (("label", "probabilities"), "float32")
    with pytest.raises(Unsuitable, match=r"output 'y' \(complex64\)"):
        reading.read(Path(saved("(float[2] x) => (seq(complex64[2]) y) { y = Any(x) }").target))


@pytest.mark.parametrize(
    ("operators", "quantised"),
    [
        ("QuantizeLinear DequantizeLinear DynamicQuantizeLSTM MatMulInteger ConvInteger QLinearAdd", True),
        ("QGemm QAttention MatMulNBits MatMulIntegerToFloat GatherBlockQuantized", True),
        ("MatMul QuickGelu Gather", False),
    ],
)
def test_the_signature_says_whether_it_is_quantised(saved, operators, quantised):
    for operator in operators.split():
        written = saved(f"(float[2] x) => (float[2] y) {{ y = {operator}(x) }}")
        assert reading.read(Path(written.target)).quantised == quantised, operator
