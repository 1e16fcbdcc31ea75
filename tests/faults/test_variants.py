"""What is ranked together was held against each other."""

import onnx
import pytest

from tests.faults.running import assert_clean, factory, function, timed
from tests.harness import definition

X = {"x": [16, 16]}


def test_each_variant_has_its_own_tolerance():
    exact = function("numpy:tanh")
    records = timed({"exact": exact, "nearly": function("nearly_tanh", tolerance=0.1)})
    assert_clean(records["exact"])
    # Its error of 0.001 is the whole result where the inputs are that small.
    assert records["nearly"].status == "ok" and "0.001 times as large" in records["nearly"].notes["fragile"]
    others = {"loose": function("numpy:tanh", tolerance=0.1), "nearly": function("nearly_tanh")}
    assert timed({"exact": exact, **others})["nearly"].status == "mismatch"


@pytest.mark.parametrize("backend", ["torch"])
def test_a_module_is_held_against_a_file(backend, tmp_path):
    graph = "(float[16, 16] x) => (float[16, 16] y) { y = Softmax(x) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}'), tmp_path / "g.onnx"
    )
    variants = {
        "saved": definition(str(tmp_path / "g.onnx"), X, "file"),
        "twin": factory("softmax_module", X),
        "zeros": factory("zero_module", X, keep_weights=True),
    }
    records = timed(variants, {"saved": "onnxruntime", "twin": backend, "zeros": backend})
    assert [record.status for record in records.values()] == ["ok", "ok", "mismatch"]
    assert records["twin"].ratio.checked


@pytest.mark.parametrize("backend", ["torch"])
def test_a_ratio_of_modules_with_other_weights_is_not_checked(backend):
    variants = {"biased": factory("linear", X, cached=False), "plain": factory("zero_module", X)}
    record = timed(variants, backend)["plain"]
    assert (record.status, record.ratio.checked) == ("ok", False)
