"""What was timed is what was checked: code that keeps state, errs now and then or returns early."""

import pytest

from tests.faults.running import XY, alone, assert_clean, factory, function, timed

REMEMBERS, SOMETIMES, EARLY = "remembers its result", "not on every call", "before its work is done"
ROWS = {"x": [4, 16]}
# What the reason says; several where it depends on which call is seen first.
FAULTY = {
    "kept_by_shape": [REMEMBERS],
    "kept_by_identity": [REMEMBERS],
    "kept_by_address": [REMEMBERS],
    "copy_of_kept": [REMEMBERS],
    "one_operand_kept": ["keeps state"],
    "one_call_behind": [REMEMBERS, SOMETIMES],
    "skips_most_calls": [REMEMBERS, SOMETIMES],
    "right_at_first": [SOMETIMES],
    "right_for_a_while": [SOMETIMES],
    "accumulates": [SOMETIMES],
    "wrong_now_and_then": [SOMETIMES, "keeps state"],
    "one_value_wrong_by_chance": [SOMETIMES, "output 0 at [5, 7]"],
    "left_to_a_thread": [EARLY],
    "left_to_a_timer": [EARLY, SOMETIMES],
}
HONEST = ("reused_buffer", "ring_of_buffers", "plan_by_shape", "autotuner", "order_by_chance")
HONEST += ("waits_for_its_thread",)


def assert_caught(record, name):
    assert (record.status, record.seconds) == ("mismatch", None)
    assert any(words in record.reason for words in FAULTY[name]), record.reason


@pytest.mark.parametrize("name", FAULTY)
def test_a_reference_catches_it(name):
    assert_caught(alone(function(name, XY, "product")), name)


@pytest.mark.parametrize("name", FAULTY)
def test_one_peer_catches_it(name):
    records = timed({each: function(each, XY) for each in ("product", "reused_buffer", name)})
    assert_caught(records[name], name)
    assert_clean(records["product"])
    assert_clean(records["reused_buffer"])


@pytest.mark.parametrize("name", ["kept_by_shape", "one_operand_kept", "right_at_first", "left_to_a_thread"])
def test_it_is_caught_with_nothing_to_compare_with(name):
    assert_caught(alone(function(name, XY)), name)


@pytest.mark.parametrize("name", ["kept_by_content", "kept_on_second_sight"])
def test_a_cache_by_content_is_right_and_still_caught(name):
    record = alone(function(name, {"x": [64, 2048], "y": [2048, 512]}, "product"))
    assert record.status == "mismatch" and REMEMBERS in record.reason


@pytest.mark.parametrize("reference", ["product", None])
def test_honest_state_is_ok(reference):
    for record in timed({name: function(name, XY, reference) for name in HONEST}).values():
        assert_clean(record)


@pytest.mark.parametrize("backend", ["torch", "tf", "jax", "paddle"])
def test_on_each_framework(backend):
    names = ("product", "autotuner", "kept_by_shape", "wrong_now_and_then")
    variants = {name: function(name, XY, "product", backend) for name in names}
    records = timed(variants, backend, compile="eager")
    for name, record in records.items():
        assert_caught(record, name) if name in FAULTY else assert_clean(record)


@pytest.mark.parametrize("backend", ["torch"])
def test_a_tensor_that_computes_when_it_is_read(backend):
    record = alone(function("lazy", XY, "product", backend), backend)
    assert record.status == "mismatch" and "when it is read" in record.reason


@pytest.mark.parametrize("backend", ["torch"])
def test_a_module_that_keeps_its_output(backend):
    variants = {str(cached): factory("linear", ROWS, cached=cached) for cached in (False, True)}
    records = timed(variants, backend)
    assert records["False"].status == "ok"
    assert records["True"].status == "mismatch" and REMEMBERS in records["True"].reason


@pytest.mark.parametrize("backend", ["torch"])
def test_state_in_a_buffer_is_state_too(backend):
    uses = ("output", "keeps", "fades", "accumulates")
    honest, *faulty = timed({use: factory("buffered", ROWS, use=use) for use in uses}, backend).values()
    assert_clean(honest)
    for record in faulty:
        assert record.status == "mismatch" and SOMETIMES in record.reason
    assert "result of an earlier call" in alone(factory("buffered", ROWS, use="keeps"), backend).reason


@pytest.mark.parametrize("backend", ["torch"])
def test_a_streaming_module_is_ok_beside_its_like_and_says_what_was_checked(backend):
    for record in timed(dict.fromkeys("ab", factory("buffered", ROWS, use="accumulates")), backend).values():
        assert (record.status, record.check.against) == ("ok", "peers")
        assert "the first one is checked" in record.notes["varies"]


@pytest.mark.parametrize("backend", ["torch"])
@pytest.mark.parametrize("mode", ["infer", "grad", "train"])
def test_a_quantizer_that_observes_its_inputs_is_ok(backend, mode):
    for record in timed(dict.fromkeys("ab", factory("quantized", ROWS)), backend, mode=mode).values():
        assert_clean(record)


def test_a_random_function_alone_is_unchecked_and_says_so():
    record = alone(function("noise"))
    assert (record.status, record.check.against) == ("ok", "none")
    assert "varies" in record.notes
