"""Inputs from the YAML and from files, and a benchmark's own claims of size and quality."""

import os
import pickle

import numpy as np
import pytest
import safetensors.numpy

from mlbench.config.sweep import plan
from mlbench.errors import ConfigError
from mlbench.kinds import common
from mlbench.kinds.registry import kind_of
from tests import harness

ROWS = np.arange(12.0).reshape(4, 3)


@pytest.fixture
def planned(user, monkeypatch):
    harness.pool()
    monkeypatch.chdir(user.folder)
    np.save("rows.npy", ROWS)

    def planned(entry, *overrides):
        user.write("conf/experiment/given.yaml", f"benchmarks:\n  b: {{{entry}}}")
        return plan(["+experiment=given", "backend=numpy", *overrides]).plan

    return planned


@pytest.fixture
def values(planned):
    def values(spec, *overrides):
        (case,) = planned(f'function: {{numpy: "numpy:negative"}}, inputs: {{x: {spec}}}', *overrides).cases
        return dict(kind_of(case.definition).arrays(case.definition, case.settings))["x"]

    return values


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, np.asfortranarray(ROWS))),
        ("a.npy", lambda path: np.save(path, ROWS.astype(">f4"))),
        ("a.npz", lambda path: np.savez_compressed(path, ROWS)),
        ("a.npz", lambda path: np.savez(path, other=ROWS.T, x=ROWS.astype(np.float16))),
        ("a.safetensors", lambda path: safetensors.numpy.save_file({"x": ROWS, "y": -ROWS}, path)),
    ],
)
def test_a_file_gives_the_same_however_it_was_saved(name, save, values):
    save(name)
    found = values(f"{{file: {name}}}")
    assert found.dtype == np.float32 and found.flags.c_contiguous and np.array_equal(found, ROWS)


@pytest.mark.parametrize(
    ("spec", "expected", "dtype"),
    [
        ("{value: [0.5, 1e-3, 2]}", [0.5, 1e-3, 2], "float32"),
        ("{value: [[1, 2]]}", [[1, 2]], "int64"),
        ("{value: 0}", 0, "int64"),
        ("{value: false, shape: [2]}", [False, False], "bool"),
        ("{value: 1, shape: [1, 2], dtype: int32}", [[1, 1]], "int32"),
        ("{file: rows.npy, shape: [2, 3]}", ROWS[:2], "float32"),
        ("{file: rows.npy, dtype: uint8}", ROWS, "uint8"),
    ],
)
def test_values_and_their_dtypes(spec, expected, dtype, values):
    found = values(spec)
    assert found.dtype == dtype and np.array_equal(found, np.array(expected, dtype))


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("{file: gone.npy}", "cannot read gone.npy"),
        ("{file: rows.csv}", "expected a .npy"),
        ("{file: two.npz}", "Name it with `key`"),
        ("{file: two.npz, key: idz}", "Did you mean 'ids'"),
        ("{file: cut.npz}", "corrupt"),
        ("{file: cut.safetensors}", "corrupt"),
        ("{file: text.npy}", "only real numbers"),
        ("{file: rows.npy, shape: [5, 3]}", "cannot fill"),
        ("{file: rows.npy, range: [0, 1]}", "give one of"),
        ("{value: [[1], [2, 3]]}", "equal length"),
        ("{value: [1.5], dtype: int32}", "whole numbers"),
        ("{value: [300], dtype: uint8}", "fit uint8"),
        ("{value: hello}", "finite number"),
        ("[0, 3]", "1 or more"),
    ],
)
def test_bad_inputs_get_their_cause(spec, words, values, user):
    np.savez("two.npz", ids=ROWS, labels=ROWS)
    np.save("text.npy", ["a"])
    for name in ("cut.npz", "cut.safetensors"):
        (user.folder / name).write_bytes((user.folder / "two.npz").read_bytes()[:200])
    with pytest.raises(ConfigError, match=r"inputs\.x") as raised:
        values(spec)
    assert words in str(raised.value)


class Witness:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("name", ["objects.npy", "objects.npz", "pickle.npy"])
def test_nothing_is_unpickled(name, values, user):
    np.save("objects.npy", np.array([Witness()]))
    np.savez("objects.npz", x=np.array([Witness()]))
    (user.folder / "pickle.npy").write_bytes(pickle.dumps(Witness()))
    with pytest.raises(ConfigError, match="never unpickles"):
        values(f"{{file: {name}}}")
    assert not os.path.exists("unpickled")


def test_an_id_has_a_files_name_and_a_value_but_no_folder_or_claim(planned):
    def case_id(spec, more=""):
        return planned(f"op: relu, inputs: {{x: {spec}}}{more}").cases[0].id

    os.mkdir("data")
    np.save("data/rows.npy", -ROWS)
    assert case_id("{file: rows.npy}") == case_id(
        "{file: data/rows.npy}", ", items: 3, quality: {cosine: 0.5}"
    )
    assert len({case_id(spec) for spec in ("[1]", "{value: [1.0]}", "{value: [2.0]}")}) == 3


def test_given_indices_are_held_to_the_table_and_are_what_runs(planned):
    entry = "op: embedding, inputs: {table: {file: rows.npy}, index: {value: [3, %d]}}"
    with pytest.raises(ConfigError, match="does not index 4"):
        planned(entry % 4)
    (comparison,) = planned(entry % 0).comparisons
    assert common.files(comparison.cases[0].definition) == {"rows.npy": False}
    outcome = harness.check(comparison.cases[0].definition, "numpy")
    assert outcome.status == "ok" and np.array_equal(outcome.evidence["out.0"], ROWS[[3, 0]])


def test_a_models_input_may_be_empty_unless_all_are(planned):
    entry = 'factory: {numpy: "numpy:eye"}, inputs: {past: [1, 0, 4]%s}'
    assert planned(entry % ", x: [1, 1, 4]").cases[0].definition.inputs["past"].shape == (1, 0, 4)
    with pytest.raises(ConfigError, match="nothing to compute"):
        planned(entry % "")
    assert planned('factory: {numpy: "numpy:eye"}, inputs: {}').cases


def test_only_a_variants_own_quality_makes_it_lossy(planned):
    entry = "op: relu, inputs: {x: [4]}, quality: {cosine: 0.9}, variants: {a: {}, b: {quality: {top1: 1}}}"
    assert [case.definition.lossy for case in planned(entry).cases] == [False, True]


@pytest.mark.parametrize(
    "claim",
    [
        "quality: 0.99",
        "quality: {cosine: 99}",
        "quality: {cos: 0.9}",
        "quality: {at_least: 1}",
        "items: {a: 1, b: 2}",
        "items: 0",
        "flops: 1.5",
    ],
)
def test_bad_claims_are_refused(claim, planned):
    with pytest.raises(ConfigError, match=f"benchmarks.b.{claim.partition(':')[0]}"):
        planned(f"op: relu, inputs: {{x: [4]}}, {claim}")


def test_compile_options_tell_contenders_apart(planned):
    sweep = "compile_options=null,{mode:max-autotune},{triton.cudagraphs:true}"
    cases = planned("op: relu, inputs: {x: [4]}", "backend=inductor", sweep).cases
    assert [case.contender["compile_options"] for case in cases] == [
        None,
        "{mode:max-autotune}",
        "{triton.cudagraphs:true}",
    ]
    assert (cases[2].settings.compile, cases[2].settings.compile_options) == (
        "jit",
        {"triton.cudagraphs": True},
    )
