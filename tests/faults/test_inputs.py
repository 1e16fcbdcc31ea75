"""Checks that the stated inputs would switch off or make weak."""

from itertools import product

import pytest

from tests.faults.running import XY, alone, assert_clean, factory, function, timed

# The faulty program, its reference, an honest twin, and the inputs that show the fault.
FRAGILE = [
    ("relu", "relu6", "relu6", "8 times as large"),
    ("naive_softmax", "softmax", "softmax_by_logarithms", "100 times as large"),
    ("naive_softplus", "softplus", "split_softplus", "100 times as large"),
    ("one_pass_variance", "variance", "two_pass_variance", "around 4096"),
    ("rms_norm_without_epsilon", "rms_norm", "rms_norm_by_power", "0.001 times as large"),
]


@pytest.mark.parametrize(("faulty", "right", "twin", "inputs"), FRAGILE)
@pytest.mark.parametrize("by_reference", [True, False])
def test_wrong_on_harder_inputs_only_is_fragile(faulty, right, twin, inputs, by_reference):
    names = {"right": right, "twin": twin, "faulty": faulty}
    reference = right if by_reference else None
    records = timed({key: function(name, reference=reference) for key, name in names.items()})
    assert records["faulty"].status == "ok" and inputs in records["faulty"].notes["fragile"]
    assert_clean(records["right"])
    assert_clean(records["twin"])


def test_strict_fails_it_unless_a_range_rules_the_inputs_out():
    record = alone(function("naive_softmax", reference="softmax"), check="strict")
    assert record.status == "mismatch" and "`range`" in record.reason
    bounded = {"x": {"shape": [64, 64], "range": [-5, 5]}}
    assert_clean(alone(function("naive_softmax", bounded, "softmax"), check="strict"))


def test_a_check_that_zeros_pass_says_so():
    assert {"weak", "fragile"} <= set(alone(function("zeros", reference="far_relu")).notes)
    honest = alone(function("far_relu", reference="far_relu"), check="strict")
    assert honest.status == "ok" and "weak" in honest.notes and "fragile" not in honest.notes


def test_a_tolerance_that_anything_passes_says_so():
    assert "weak" in alone(function("numpy:tanh", reference="numpy:tanh", tolerance=10)).notes


@pytest.mark.parametrize("fill", [-1e4, -1e9, -3e38])
@pytest.mark.parametrize("reference", ["scores", None])
def test_a_mask_hides_no_fault(fill, reference):
    names = ("scores", "scores_scaled_first", "scores_unscaled")
    right, twin, faulty = timed({name: function(name, XY, reference, fill=fill) for name in names}).values()
    assert_clean(right)
    assert_clean(twin)
    assert faulty.status == "mismatch"


@pytest.mark.parametrize("backend", ["torch"])
@pytest.mark.parametrize("reference", ["numpy:tanh", None])
@pytest.mark.parametrize("name", ["steep_gradient", "gradient_with_a_hole"])
def test_a_smooth_gradient_gets_the_tight_tolerance(name, reference, backend):
    names = ("tanh", "tanh_by_sigmoid", name)
    variants = {each: function(each, {"x": [256, 256]}, reference, backend) for each in names}
    right, twin, faulty = timed(variants, backend, mode="grad").values()
    assert_clean(right)
    assert_clean(twin)
    assert faulty.status == "mismatch" and "grad.x" in faulty.reason


@pytest.mark.parametrize("backend", ["torch"])
def test_so_does_that_of_a_training_step(backend):
    names = ("tanh", "tanh_by_sigmoid", "steep_gradient")
    variants = {name: factory("layer", {"x": [32, 16]}, activation=name) for name in names}
    right, twin, faulty = timed(variants, backend, mode="train").values()
    assert_clean(right)
    assert_clean(twin)
    assert faulty.status == "mismatch" and "grad.weight" in faulty.reason


@pytest.mark.parametrize("backend", ["torch"])
@pytest.mark.parametrize("reference", ["reciprocal", None])
@pytest.mark.parametrize("name", ["reciprocal_steep_parts_only", "reciprocal_doubled_beside_steep_parts"])
def test_huge_values_in_a_gradient_hide_no_fault(name, reference, backend):
    names = ("reciprocal", "reciprocal_by_power", name)
    variants = {each: function(each, {"x": [256, 256]}, reference, backend) for each in names}
    right, twin, faulty = timed(variants, backend, mode="grad").values()
    assert_clean(right)
    assert_clean(twin)
    assert faulty.status == "mismatch" and "grad.x" in faulty.reason


@pytest.mark.parametrize("backend", ["torch"])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("sharp_softmax", "float32"),
        *product(("reciprocal", "sharp_tanh", "large_maximum"), ("float32", "bfloat16")),
    ],
)
def test_an_honest_gradient_with_few_large_values_is_ok(name, dtype, backend):
    record = alone(function(name, {"x": [64, 64]}, name, backend), backend, mode="grad", dtype=dtype)
    assert record.status == "ok", record.reason


def test_crossed_inputs_are_named():
    note = alone(function("attend", {"key": [8, 8], "query": [8, 8]})).notes["crossed"]
    assert "the input key goes to the parameter query" in note
    for names in (("query", "key"), ("a", "b")):
        assert "crossed" not in alone(function("attend", dict.fromkeys(names, (8, 8)))).notes
