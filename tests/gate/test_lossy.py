"""What the gate says of lossy contenders, hub models and units."""

import json
from pathlib import Path

import pytest

import mlbench
from tests.gate.test_changes import Compare, case, checked
from tests.reporting.simulate import changed, failed, lossy, quantised, save
from tests.user import command

FORMAT_1 = Path(__file__).parents[1] / "archives/format1"
ACCURACY = {"metric": "m.py:accuracy", "at_least": 0.5}


@pytest.fixture
def across(tmp_path, capsys):
    return Compare(None, tmp_path, capsys)


def near(cosine=0.99, budget=None, **figures):
    return lossy(case(), cosine, budget, **figures)


def counting(unit):
    return case(items_per_second=1, items_unit=unit)


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        (checked(against="source"), checked(against="peers"), "(against source, then peers)"),
        (near(), near(0.96), "Quality fell: conv on tf (cos 0.990 to 0.960)"),
        (near(top1=1), near(top1=0.8), "(top-1 100% to 80%)"),
        (near(kl=0.01), near(kl=0.2), "(KL 0.01 to 0.2)"),
        (near(None, ACCURACY, metric=0.9), near(None, ACCURACY, metric=0.8), "(metric 0.9 to 0.8)"),
        (near(), near(budget={"cosine": 0.9}), "budget was lowered: conv on tf (cosine 0.95 to 0.9)"),
        (changed(near(0.9), status="mismatch"), near(0.9, {"cosine": 0.8}), "(cosine 0.95 to 0.8)"),
        (near(budget={"kl": 0.1}), near(budget={"kl": 0.5}), "(kl 0.1 to 0.5)"),
        (near(), near(budget={"kl": 0.5}), "(cosine 0.95 to none)"),
        (checked(against="source"), near(), "not equally lossy"),
        (case(details={"revision": "a" * 40}), case(details={"revision": "b" * 40}), "aaaa to bbbb"),
        (case(details={"revision": "a"}), failed(case(details={"revision": "b"}), "error", ""), "(a to b)"),
        (counting("tokens"), counting("rows"), "(tokens/s to rows/s)"),
        (counting(None), counting("rows"), "(items/s to rows/s)"),
    ],
)
def test_one_warning(across, old, new, warning):
    found = across(old, new)
    assert warning in found["said"] and len(found["cases"][0]["warnings"]) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (checked(), checked(against="source")),
        (checked(against="source"), checked()),
        (near(), near(0.988)),
        (near(0.999999), near(0.99999)),
        (near(0.96), near()),
        (near(top1=1), near(top1=0.97)),
        (near(), near(budget={"cosine": 0.98, "kl": 0.1})),
        (near(None, ACCURACY, metric=0.8), near(None, ACCURACY, metric=0.9)),
        (case(), case(details={"revision": "a"})),
    ],
)
def test_no_warning(across, old, new):
    assert across(old, new)["said"] == ""


def test_by_quantize_gives_the_quality_that_a_speedup_cost(tmp_path, capsys):
    records = [each for each in quantised() if each.backend == "onnxruntime"]
    assert command("compare", save(tmp_path / "a", records), "--by", "quantize", "--format", "json") == 0
    found = json.loads(capsys.readouterr().out)
    (warning,) = found["warnings"]
    assert "minilm on onnxruntime (source 2e-6, then lossy cos 0.981)" in warning
    assert {(each["verdict"], each["new"]["quality"]["cosine"]) for each in found["cases"]} == {
        ("faster", 0.9812),
        ("faster", 0.9914),
    }


@pytest.mark.parametrize("name", ["conv_sweep", "own_code.mlbench.zip"])
def test_an_older_archive_pairs_with_one_that_has_the_new_fields(tmp_path, capsys, name):
    old = mlbench.load(FORMAT_1 / name)
    idle = {"quantize": "none", "autocast": None, "compile_options": None}
    fields = {"items_unit": "images", "artifact": {"bytes": 1}, "details": {"revision": "a"}}
    records = [
        changed(r, settings=r.settings | idle, contender=r.contender | idle, **fields) for r in old.records
    ]
    new = save(tmp_path / "new", records, old.environment)

    def said(*archives):
        return command("compare", *map(str, archives)), capsys.readouterr().out

    assert said(old.path, new) == said(new, old.path) == said(old.path, old.path)
