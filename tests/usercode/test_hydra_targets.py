"""Code that is named as `hydra.utils.instantiate` takes it."""

import numpy as np
import pytest

from mlbench.errors import Invalid
from mlbench.kinds import common
from mlbench.planning.workloads import make_workload
from tests.harness import check, check_together, definition

X = {"x": [4, 3]}
LINEAR = {"_target_": "torch.nn.Linear", "in_features": 3, "out_features": 2}
SPELT_OUT = {"torch": {"call": "torch.nn:Linear", "args": {"in_features": 3, "out_features": 2}}}


def planned(target, kind="factory", options=()):
    return make_workload("it", {None: definition(target, X, kind, options)})


@pytest.mark.parametrize(
    ("kind", "written", "same"),
    [
        ("factory", {"torch": LINEAR}, SPELT_OUT),
        ("factory", LINEAR | {"_convert_": "all"}, SPELT_OUT),
        ("factory", {"torch": "torch.nn.ReLU"}, {"torch": "torch.nn:ReLU"}),
        ("factory", "torch.nn.ReLU", {"torch": "torch.nn:ReLU"}),
        ("function", {"_target_": "jax.nn.relu", "_partial_": True}, {"jax": "jax.nn:relu"}),
    ],
)
def test_each_spelling_is_the_same_workload(kind, written, same):
    assert planned(written, kind) == planned(same, kind)


@pytest.mark.parametrize("reference", ["numpy.tanh", {"_target_": "numpy.tanh"}])
def test_a_reference_is_spelt_alike(reference):
    found = planned("numpy.tanh", "function", {"reference": reference})
    assert found.variants[None].options == {"reference": "numpy:tanh"}


@pytest.mark.parametrize(
    ("kind", "written", "words"),
    [
        ("factory", "models.Net", r'which backend it is for, as in `factory: \{torch: "models.Net"\}`'),
        ("factory", {"_target_": "models.Net"}, r"\{torch: \{_target_: ...\}\}"),
        ("factory", {"torch": "ReLU"}, "file.py:name"),
        ("factory", {"torch": {"target": "torch.nn.ReLU"}}, "Did you mean '_target_'"),
        ("factory", LINEAR | {"_partial_": True}, "use `function`"),
        ("factory", LINEAR | {"_args_": 3}, "a list"),
        ("factory", LINEAR | {"bias": {"_target_": "m.py:f"}}, "bias._target_: a nested"),
        ("function", {"_target_": "numpy.add", "_args_": [1]}, "only a `factory`"),
    ],
)
def test_a_bad_target_says_what_to_write(kind, written, words):
    with pytest.raises(Invalid, match=words):
        planned(written, kind)


def test_nested_targets_are_made_as_hydra_makes_them():
    layers = {"_target_": "torch.nn.Sequential", "_args_": [LINEAR, {"_target_": "torch.nn.ReLU"}]}
    written = definition(layers, X, "factory", {"keep_weights": True})
    for outcome in check_together(written, [{"backend": "torch", "tag": tag} for tag in "ab"]):
        assert (outcome.status, outcome.verdict.against) == ("ok", "peers"), outcome.reason
        assert outcome.details["parameters"] == 8 and outcome.evidence["out.0"].min() == 0


def test_the_users_modules_are_found_by_dotted_names_and_archived(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "steps.py").write_text("def fill(x, value):\n    return x * 0 + value\n")
    (tmp_path / "nets.py").write_text(
        "class Net:\n"
        "    @staticmethod\n"
        "    def build(step, config):\n"
        "        return lambda x: step(x) + len(config)\n"
    )
    step = {"_target_": "steps.fill", "_partial_": True, "value": 5}
    config = {"_target_": "builtins.dict", "_recursive_": False, "a": {"_target_": "never.imported"}}
    target = {"numpy": {"_target_": "nets.Net.build", "step": step, "config": config}}
    assert sorted(common.files(planned(target).variants[None])) == ["nets.py", "steps.py"]
    outcome = check(definition(target, X, "factory"), "numpy")
    assert outcome.status == "ok", outcome.reason
    assert np.all(outcome.evidence["out.0"] == 6) and not outcome.inspection.notes


def test_a_target_in_ordinary_args_stays_a_mapping():
    args = {"config": {"_target_": "torch.nn.ReLU"}}
    found = planned({"torch": {"call": "nets:build", "args": args}})
    assert found.variants[None].target["torch"]["args"] == args
