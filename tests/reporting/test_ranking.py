"""Stalls, and contenders that were never compared, in every view of an archive."""

import re

import numpy as np
import pytest

from mlbench.reporting import exports, findings, overview, page_data
from mlbench.reporting.sections import arrange
from mlbench.results import tidy
from mlbench.results.ranking import fastest
from tests.reporting.simulate import archive, changed, comparison, stalling
from tests.reporting.test_console import shown


def timed(benchmark="conv", **seconds):
    return comparison(np.random.default_rng(0), benchmark, seconds, noise=0.002)


def grouped(records, groups):
    """A letter for each record's group; `-` is unchecked."""
    made = []
    for each, group in zip(records, groups, strict=True):
        check = {} if group == "-" else {"against": "peers", "error": 0, "group": group}
        ratio = each.ratio and each.ratio.model_dump() | {"checked": "-" != group == groups[0]}
        made.append(changed(each, check=check, ratio=ratio))
    return made


def test_a_rival_that_stalls_loses_the_star_to_a_steady_one():
    slow, quick, steady = timed(tf=9, jax=1, torch=2)
    assert fastest([slow, quick, steady]) is quick
    assert fastest([slow, stalling(quick, 3), steady]) is steady
    assert fastest([slow, stalling(quick, 2), steady]) is None
    mild = stalling(quick, 1.5)
    assert fastest([slow, mild, steady]) is mild


def test_every_view_shows_the_mean_of_a_case_that_stalls():
    work = {"flops": 100, "bytes": 1, "roof": {"flops_per_second": 100, "bytes_per_second": 100}}
    steady = changed(*timed(tf=1), **work)
    stalls = stalling(steady, 4)
    for text in shown([stalls]), exports.as_markdown(archive([stalls])).decode():
        assert re.search(r"4\.00\d* s ±0\.\d%", text)
    drawn = page_data._case(arrange([stalls])[0].rows[0], stalls)["time"]
    assert 3.9 < drawn["low"] < drawn["value"] < drawn["high"] < 4.1
    assert findings.bound(stalls).share == pytest.approx(0.25, rel=0.01)
    assert re.search(r"1\.00\d* s ±", shown([changed(stalls, notes={})]))


@pytest.mark.parametrize(
    ("groups", "seconds", "winner"),
    [
        ("aaa", (3, 2, 1), 2),
        ("aa-", (3, 2, 1), None),
        ("aab", (3, 2, 1), None),
        ("aa-", (2, 1, 3), 1),
        ("aab", (1, 2, 3), 0),
        ("aa-", (2, 1, 1), None),
        ("a--", (1, 2, 3), None),
        ("abb", (3, 2, 1), None),
        ("---", (1, 2, 3), None),
    ],
)
def test_the_star_needs_a_compared_rival_and_none_that_may_be_faster(groups, seconds, winner):
    records = grouped(timed(**dict(zip(("tf", "jax", "torch"), seconds, strict=True))), groups)
    assert fastest(records) is (None if winner is None else records[winner])


@pytest.mark.parametrize("width", [60, 160])
def test_a_ratio_of_things_never_compared_has_no_figure(width):
    pair = timed(tf=2, jax=1)
    older = [pair[0], changed(pair[1], check={})]
    for records, compared in (grouped(pair, "ab"), False), (older, False), (pair, True):
        for text in shown(records, width), exports.as_markdown(archive(records)).decode():
            assert ("not compared" in text, "×" in text) == (not compared, compared)


def test_the_summary_leaves_out_what_was_not_compared():
    records = grouped(timed("a", tf=1, jax=0.5, torch=0.01), "aa-")
    records += grouped(timed("b", tf=1, jax=0.001, torch=0.01), "ab-")
    summary = overview.summarise(*arrange(records))
    assert summary.shared == 1
    assert {each.contender: (each.mean, each.fastest) for each in summary.standings} == {
        "jax": (pytest.approx(0.5, rel=0.01), 0),
        "tf": (1, 0),
        "torch": (None, 0),
    }


def test_the_tidy_table_has_the_new_scalars():
    baseline, rival = grouped(timed(tf=1, jax=1), "ab")
    columns = tidy.columns([baseline, changed(stalling(rival, 2), memory_growth_bytes=5)])
    assert columns["seconds.mean"] == [None, pytest.approx(2, rel=0.01)]
    assert (columns["ratio.checked"], columns["check.group"]) == ([None, False], ["a", "b"])
    assert columns["memory_growth_bytes"] == [None, 5] and "means" not in columns
