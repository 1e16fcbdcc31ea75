"""Lossy contenders, saved models and the user's unit, in the console and the exports."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from mlbench.reporting import exports, figures, overview, qualities
from mlbench.reporting.sections import arrange
from mlbench.results import tidy
from tests.reporting.simulate import archive, changed, comparison, decoding, lossy, quantised, record
from tests.reporting.test_console import shown


def pair(**fields):
    lineup = [({"backend": "ort", "variant": name}, time) for name, time in (("full", 2e-3), ("small", 1e-3))]
    return comparison(np.random.default_rng(0), "net", lineup, **fields)


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.991, "0.991"), (0.9996, "0.9996"), (0.9999, "0.9999"), (0.94999, "0.949"), (1 - 1e-12, "0.999999")],
)
def test_a_cosine_shows_its_first_digit_that_is_no_nine(value, text):
    assert qualities.cosine(value) == text


@given(st.floats(-1, 1, exclude_max=True))
def test_a_printed_cosine_never_flatters(value):
    printed = float(qualities.cosine(value))
    assert printed < 1 and value - 1e-3 <= printed <= value + 1e-11


@pytest.mark.parametrize("width", [60, 80, 100, 120, 160])
def test_the_typical_sweep_fits_and_its_fastest_are_seen_to_be_lossy(width):
    text = shown(quantised(), width)
    assert max(map(cell_len, text.splitlines())) <= width
    beside = r"\* [\d.]+ ms ±\S+ +lossy cos (\S+)" if width > 60 else r"lossy cos (\S+)\n +\* "
    assert re.findall(beside, text) == ["0.9996", "0.991"]
    assert text.count("source 2e-6") == 6 and "lossy cos 0.620" in text
    assert "lossy = " in text and "quantize=none" not in text
    assert "\n  minilm\n    revision: " in text


def test_a_note_leaves_a_case_on_one_line_of_80():
    records = [changed(each, notes={"drift": "It drifted."}) for each in quantised()[6:]]
    assert re.search(r"onnxruntime int8 +\* 51.9 ms .*\[a\] +lossy cos 0.991 +0.35×", shown(records, 80))


def test_details_are_shown_where_there_is_room():
    assert re.search(r"cos 0.991 +99.6% .* 19.3 images/s +24.3 MiB +120 ms", shown(quantised(), 120))


@pytest.mark.parametrize("width", range(60, 130, 10))
def test_a_quality_is_never_folded_into_the_worst_check(width):
    records = [lossy(each, cosine) for each, cosine in zip(pair(), (0.99, 0.96), strict=True)]
    text = shown(records, width)
    assert "lossy cos 0.990" in text and "lossy cos 0.960" in text


def test_without_a_cosine_another_figure_stands_in():
    budget = {"metric": "m.py:accuracy", "at_least": 0.9}
    assert qualities.marked(lossy(record(), None, budget, metric=0.93)) == "lossy metric 0.93"
    assert qualities.marked(lossy(record(), None, relative_error=0.031)) == "lossy rel. error 0.031"
    assert qualities.marked(record(settings={"quantize": "int8"})) == "lossy unchecked"


def test_half_precision_has_a_quality_and_is_not_lossy():
    half = record(check={"against": "source", "error": 3e-2}, quality={"cosine": 0.9998})
    assert qualities.marked(half) == "cos 0.9998"
    assert qualities.marked(changed(half, status="mismatch")) == "source 3e-2"


def test_a_setting_that_does_nothing_is_named_only_if_nothing_else_is():
    def section(*contenders):
        lineup = [({"backend": "ort", **each}, 1e-3) for each in contenders]
        return arrange(comparison(np.random.default_rng(0), "net", lineup))[0]

    assert section({"quantize": "none"}, {"quantize": "int8"}).contenders == ("quantize=none", "int8")
    assert section({"autocast": None}, {"backend": "torch", "autocast": "float16"}).contenders == (
        "ort",
        "torch autocast=float16",
    )
    assert "int8" in arrange([record(settings={"quantize": "int8"})])[0].context
    assert arrange([record(settings={"quantize": "none", "dtype": "float32"})])[0].context == ("float32",)


def test_the_users_unit_comes_before_flops():
    case = record(kind="op", items_per_second=2500, flops_per_second=1e9)
    assert figures.throughput(case) == "1.00 GFLOP/s"
    assert figures.throughput(changed(case, items_unit="\x1b[31mtokens")) == "2.50k tokens/s"


def test_the_summary_has_the_lowest_cosine_of_any_workload():
    standings = {each.contender: each for each in overview.summarise(*arrange(quantised())).standings}
    assert (standings["openvino int8"].lossy, standings["openvino int8"].cosine) == (True, 0.62)
    assert (standings["openvino"].lossy, standings["openvino"].cosine) == (False, None)


def test_markdown_calls_a_bold_time_lossy():
    text = exports.as_markdown(archive(quantised())).decode()
    assert re.findall(r"s\*\* ±\S+ (\w+).*?\| (.*?) \|", text) == [
        ("lossy", "cos 0.9996"),
        ("lossy", "cos 0.991"),
    ]
    assert "| mismatch | cos 0.620 |" in text and "19.3 images/s" in text
    assert "| 0.991 | 99.6% | 0.13 | 0.012 | cosine=0.95 | 24.3 MiB | 120 ms |" in text


def test_markdown_escapes_a_unit_and_a_budget():
    case = lossy(pair(items_unit="a|b", items_per_second=1)[0], 0.99, {"metric": "<b>|"})
    text = exports.as_markdown(archive([case])).decode()
    assert "a\\|b/s" in text and "&lt;b&gt;\\|" in text


def test_the_frame_ends_with_the_model():
    frame = tidy.frame(quantised())
    assert list(frame.columns[-len(tidy.MODEL) - 1 :]) == [*tidy.MODEL, "quality.budget.cosine"]
    row = frame.iloc[3]
    assert (row["lossy"], row["ranked"], row["items_unit"]) == (True, True, "tokens")
    assert (row["quality.cosine"], row["artifact.bytes"], row["artifact.load_seconds"]) == (
        0.9812,
        22.5e6,
        0.12,
    )
    assert frame[["quality.cosine", "artifact.bytes"]].iloc[0].isna().all()
    assert set(tidy.MODEL) <= set(tidy.frame([]).columns)


def test_a_language_model_shows_its_divergence_and_its_tokens_a_second():
    text = shown(decoding(), 100)
    assert len(re.findall(r"lossy KL 0\.23 +75% .* tokens/s", text)) == 3
    assert text.count("ref 3e-7") == 3 and "cos" not in text and "KL = " in text
