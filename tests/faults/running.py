"""Timing the programs beside this file, briefly and through the whole engine."""

from pathlib import Path

from mlbench.settings import Measure
from tests import harness

FILE = Path(__file__).parent / "programs.py"
BRIEF = Measure(seconds=0.04, processes=1, warmup_seconds=0.02)
X, XY = {"x": [64, 64]}, {"x": [64, 64], "y": [64, 64]}


def named(name):
    return name if ":" in name else f"{FILE}:{name}"


def function(name, inputs=X, reference=None, backend="numpy", **args):
    options = {"reference": named(reference)} if reference else {}
    return harness.definition({backend: named(name)}, inputs, "function", options, **args)


def factory(name, inputs, keep_weights=False, **args):
    options = {"keep_weights": True} if keep_weights else {}
    return harness.definition({"torch": named(name)}, inputs, "factory", options, **args)


def timed(variants, backend="numpy", check="default", **settings):
    """The record of each variant, by name. `backend` may be a dict with one for each."""
    backends = backend if isinstance(backend, dict) else dict.fromkeys(variants, backend)
    contenders = [{"backend": backends[name], "variant": name, "threads": 1} | settings for name in variants]
    comparison = harness.comparison(variants, contenders, measure=BRIEF, check=check)
    return dict(zip(variants, harness.engine().run(comparison, calibrate=False), strict=True))


def alone(written, backend="numpy", **settings):
    return timed({"only": written}, backend, **settings)["only"]


def assert_clean(record, against=("reference", "peers")):
    assert record.status == "ok", record.reason
    assert record.check.against in against
    assert not {"fragile", "weak", "varies", "crossed"} & set(record.notes), record.notes
