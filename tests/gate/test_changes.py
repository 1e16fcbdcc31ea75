"""What the gate makes of stalls, memory, loosened checks and failed baselines, as the command gives it."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from mlbench.cli.completion import candidates
from tests.gate.test_gate import run
from tests.reporting.simulate import changed, failed, record, samples, save, stalling
from tests.user import command

MIB = 1 << 20
UNSEEN = {"details": {"peak_memory": "too small to see"}}
UNREPORTED = {"details": {"peak_memory": "not reported on this system or device"}}
EITHER = {"details": {"peak_memory": "too small to see, or not reported on this system or device"}}


def case(seconds=1.0, name="conv", processes=5, **fields):
    return record(name, samples=samples(np.random.default_rng(0), seconds, 0.002, processes), **fields)


def holding(mebibytes, growth=None, **fields):
    return case(peak_memory_bytes=mebibytes * MIB, memory_growth_bytes=growth and growth * MIB, **fields)


class Compare:
    def __init__(self, key, folder, capsys):
        self.key, self.capsys = key, capsys
        self.folders = (folder / f"{key}{number}" for number in itertools.count())

    def text(self, olds, news, *options):
        olds, news = (side if isinstance(side, list) else [side] for side in (olds, news))
        if self.key:
            sides = [(value, each) for value, side in (("old", olds), ("new", news)) for each in side]
            both = [changed(r, id=r.id + value, contender={self.key: value}) for value, r in sides]
            archives = [save(next(self.folders), both), "--by", self.key]
        else:
            archives = [save(next(self.folders), side) for side in (olds, news)]
        command("compare", *archives, *options)
        return self.capsys.readouterr().out

    def __call__(self, olds, news, *options):
        found = json.loads(self.text(olds, news, *options, "--format", "json"))
        found["said"] = " ".join(each for each in found["warnings"] if "own speed" not in each)
        return found | {"result": (found["exit_status"], found["cases"][0]["verdict"])}


@pytest.fixture(params=["python", None], ids=["by", "across"])
def compare(request, tmp_path, capsys):
    return Compare(request.param, tmp_path, capsys)


@pytest.fixture
def by_python(tmp_path, capsys):
    return Compare("python", tmp_path, capsys)


@pytest.fixture
def across(tmp_path, capsys):
    return Compare(None, tmp_path, capsys)


def test_stalls_are_judged_by_the_mean(compare):
    steady, stalls = case(), stalling(case(), 3.4)
    found = compare(steady, stalls)
    assert found["result"] == (3, "slower") and found["cases"][0]["ratio"] == pytest.approx(3.4)
    assert "note stalls" in found["said"] and "conv" in found["said"]
    assert "3.40" in compare.text(steady, stalls)
    assert compare(stalls, steady)["result"] == (0, "faster")
    assert (compare(stalls, stalls)["exit_status"], compare(stalls, stalls)["said"]) == (0, "")


def test_pauses_that_an_older_record_did_not_note_are_no_regression(across):
    older = record(samples=[[1, 1, 7]] * 5)
    found = across(older, changed(older, means=[3] * 5, notes={"stalls": "It pauses."}))
    assert found["exit_status"] == 0 and found["cases"][0]["ratio"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        (holding(100), holding(500), (3, "larger")),
        (holding(100), holding(100, growth=400), (3, "larger")),
        (case(**UNSEEN), holding(20), (3, "larger")),
        (case(**UNSEEN), case(**UNSEEN, memory_growth_bytes=400 * MIB), (3, "larger")),
        (case(**EITHER), holding(20), (3, "larger")),
        (holding(100, processes=1), holding(120, processes=1), (3, "larger")),
        (holding(100, processes=1), holding(100, processes=1), (0, "same")),
        (holding(1), holding(8), (0, "same")),
        (holding(1000), holding(1040), (0, "same")),
        (case(**UNSEEN), case(**UNSEEN), (0, "same")),
        (holding(500), holding(100), (0, "smaller")),
        (holding(100), case(**UNREPORTED), (2, "inconclusive")),
        (case(**UNREPORTED), holding(100), (2, "inconclusive")),
        (case(**EITHER), case(**EITHER), (2, "inconclusive")),
        (case(**EITHER, node="another"), holding(100), (2, "inconclusive")),
        (holding(1), failed(case(), "oom", "why"), (3, "broken")),
    ],
)
def test_memory(compare, old, new, result):
    assert compare(old, new, "--metric", "memory")["result"] == result


def test_growth_counts_only_where_both_archives_can_have_it(tmp_path):
    old, new = save(tmp_path / "old", [holding(100)]), save(tmp_path / "new", [holding(100, growth=400)])
    assert command("compare", old, new, "--metric", "memory") == 3
    Path(old, "results.jsonl").write_text(
        holding(100).model_dump_json(exclude={"memory_growth_bytes"}) + "\n"
    )
    assert command("compare", old, new, "--metric", "memory") == 0


def test_both_metrics_must_hold(compare):
    def result(old, new):
        return compare(old, new, "--metric", "time,memory")["result"]

    assert result(holding(100), holding(500, seconds=0.5)) == (3, "larger")
    assert result(holding(500), holding(100, seconds=2)) == (3, "slower")
    assert result(case(**UNREPORTED), case(2, **UNREPORTED)) == (3, "slower")
    assert result(holding(100, processes=1), holding(500, processes=1)) == (3, "larger")
    assert result(holding(100, processes=1), holding(100, processes=1)) == (2, "inconclusive")
    assert result(holding(100), holding(100, seconds=0.5)) == (0, "faster")
    some = [holding(100), case(name="other", **UNREPORTED)]
    found = compare(some, some, "--metric", "time,memory")
    assert found["conclusion"] == "Cannot judge: memory is not reported for 1 case."


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_both_sizes_are_shown(compare, form):
    text = compare.text(holding(100), holding(500), "--metric", "memory", "--format", form)
    assert "100 MiB to 500 MiB" in text and "Regression: 1 larger." in text


def test_what_is_not_gated_is_a_warning_where_it_is_large(compare):
    found = compare(holding(100), holding(500))
    assert found["exit_status"] == 0 and "conv on tf (100 MiB to 500 MiB)" in found["said"]
    assert compare(holding(1), holding(15))["said"] == compare(holding(1000), holding(1200))["said"] == ""
    for processes in 1, 5:
        old, new = (holding(1, seconds=seconds, processes=processes) for seconds in (1, 2))
        found = compare(old, new, "--metric", "memory")
        assert found["exit_status"] == 0 and "slower" in found["said"] and "conv" in found["said"]
        assert compare(new, old, "--metric", "memory")["said"] == ""


@pytest.mark.parametrize("metric", ["p95", "time,", "", "time,speed"])
def test_an_unknown_metric_is_refused(capsys, metric):
    with pytest.raises(SystemExit, match="2"):
        command("compare", "old", "new", "--metric", metric)
    assert "Choose from time, memory" in capsys.readouterr().err


def test_metrics_are_completed():
    assert candidates("mlbench compare a b --metric time,") == ["time,memory", "time,p99"]


def checked(tolerance=1e-4, outputs=None, against="reference", mode="infer", **fields):
    check = {"against": against, "tolerance": tolerance, "output_tolerance": outputs}
    return case(check=check, settings={"mode": mode}, **fields)


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        (checked(1e-4, 1e-4), checked(10, 10), "tolerance was raised: conv on tf (0.0001 to 10)"),
        (checked(0.03, 1e-4, mode="grad"), checked(0.03, 1e-2, mode="grad"), "(0.0001 to 0.01)"),
        (checked(1e-4), checked(1e-2), "(0.0001 to 0.01)"),
        (checked(0.03, mode="grad"), checked(10, mode="grad"), "(0.03 to 10)"),
        (checked(0.03, mode="train"), checked(10, 10, mode="train"), "(0.03 to 10)"),
        (checked(status="mismatch"), checked(10, 10), "(0.0001 to 10)"),
        (checked(), checked(against="peers"), "weaker: conv on tf (against reference, then peers)"),
        (checked(against="statistics"), checked(None, against="none"), "statistics, then none"),
        (checked(), checked(notes={"fragile": "why"}), "note fragile"),
        (checked(), checked(notes={"weak": "why"}), "note weak"),
    ],
)
def test_a_loosened_check_is_a_warning(compare, old, new, warning):
    found = compare(old, new)
    assert warning in found["said"] and found["cases"][0]["warnings"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (checked(10, 10), checked(1e-4, 1e-4)),
        (checked(1e-4, 1e-4, mode="grad"), checked(0.03, 1e-4, mode="grad")),
        (checked(1e-4, mode="grad"), checked(0.03, mode="grad")),
        (checked(1e-4, mode="train"), checked(0.03, 1e-4, mode="train")),
        (checked(0), checked(0, 1e-4)),
        (checked(0.1, against="statistics"), checked(0.2, against="statistics")),
        (checked(against="peers"), checked()),
        (checked(notes={"weak": "why"}), checked(notes={"weak": "why"})),
    ],
)
def test_a_check_that_is_no_looser_is_none(compare, old, new):
    assert compare(old, new)["said"] == ""


def test_a_pair_that_was_not_compared_is_a_warning(by_python, across):
    one, other = (case(check={"against": "peers", "group": group}) for group in "ab")
    assert "not compared" in by_python(one, other)["said"]
    assert "not compared" in by_python(case(check={}), case(check={}))["said"]
    assert by_python(one, one)["said"] == across(one, other)["said"] == ""


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [("crash", "ok", 4), ("error", "oom", 4), ("unsupported", "ok", 0), ("unsupported", "unsupported", 0)],
)
def test_strict_needs_a_baseline(compare, old, new, status):
    old, new = (case() if each == "ok" else failed(case(), each, "why") for each in (old, new))
    sides = [old, case(name="other")], [new, case(0.5, name="other")]
    strict, lenient = compare(*sides, "--strict"), compare(*sides)
    assert (strict["exit_status"], lenient["exit_status"]) == (status, 0)
    assert ("the baseline failed" in strict["conclusion"]) == (status == 4)
    assert lenient["conclusion"].startswith("Passed") == (status == 0)
    assert compare(old, new, "--strict")["exit_status"] == (status or 2)


def test_a_pass_opens_with_what_it_could_not_rule_out(compare):
    rng = np.random.default_rng(0)
    old, new = run(rng, [1, 1], noise=0.3), run(rng, [1, 1], noise=0.3)
    most = max(each["high"] for each in compare(old, new)["cases"]) - 1
    opening = f"**A slowdown of up to {most:+.0%} cannot be ruled out in 2 cases."
    assert compare.text(old, new, "--format", "markdown").startswith(opening)
    found = compare([case(), case(name="b")], [case(0.5), case(name="b", unranked="why")])
    assert found["exit_status"] == 0 and found["conclusion"].startswith("A slowdown of any size")


def importing(numpy="2.0", **paths):
    """The digest is the path's first letter."""
    imports = {name: {"path": path, "sha256": path[0]} for name, path in paths.items()}
    return case(imports=imports, versions={"numpy": numpy})


def test_the_very_same_files_are_named_with_what_else_differs(by_python):
    said = by_python(importing(mine="a/mine"), importing("2.1", mine="a/mine"))["said"]
    assert "very same files of mine (a/mine), and what differs is numpy 2.0 to 2.1" in said
    said = by_python(importing(mine="a/mine", scipy="b/scipy"), importing(mine="a/mine", scipy="c/scipy"))[
        "said"
    ]
    assert "very same files of mine (a/mine), and what differs is the code of scipy" in said
    shared = {"bench": "a/bench.py", "scipy": "a/site-packages/scipy"}
    found = by_python(importing(mine="b/mine", **shared), importing(mine="c/mine", **shared))
    assert (found["said"], found["changed_code"]) == ("", ["mine"])


def test_a_side_that_fell_back_on_a_checkout_of_the_other_sides_version_is_a_warning(by_python):
    checkout, installed = importing(mine="a/mine"), importing(mine="a/site-packages/mine")
    assert (
        "identical copies of mine (a/mine and a/site-packages/mine)" in by_python(checkout, installed)["said"]
    )
    assert by_python(importing(mine="b/site-packages/mine"), checkout)["said"] == ""
    assert by_python(importing(mine="aa/site-packages/mine"), installed)["said"] == ""


def test_across_archives_changed_code_is_listed_and_shadowing_is_a_warning(across):
    old, new = (case(imports={"mine": {"path": "mine", "sha256": digest}}) for digest in "ab")
    assert "Modules that changed: mine." in across.text(old, new)
    assert across(old, old)["changed_code"] == across(case(), new)["changed_code"] == []
    shadowed = case(notes={"shadowed": "mine was imported from here"})
    assert "mine was imported from here" in across(shadowed, shadowed)["said"]
    assert across(case(), shadowed)["said"] == ""
