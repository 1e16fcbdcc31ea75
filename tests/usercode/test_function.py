import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlbench.errors import Invalid
from mlbench.kinds.registry import by_key
from mlbench.worker import Settings
from tests.harness import check, check_together, definition

FILE = Path(__file__).parent / "theirs" / "functions.py"
BACKENDS = ("tf", "jax", "torch", "paddle", "numpy")
X, XY = {"x": [3, 4]}, {"x": [3, 4], "y": [4, 5]}


def named(name):
    return name if ":" in name else f"{FILE}:{name}"


def function(name, inputs=X, reference=None, **args):
    options = {"reference": named(reference)} if reference else {}
    return definition(dict.fromkeys(BACKENDS, named(name)), inputs, "function", options, **args)


def resolved(written):
    return by_key()["function"][0].resolve(written, Settings(""))


@pytest.mark.parametrize(
    ("mode", "backends"), [("infer", BACKENDS), ("grad", BACKENDS[:4]), ("train", ("jax",))]
)
def test_it_matches_its_reference(mode, backends):
    written = function("affine", XY, "affine", scale=3.0)
    for outcome in check_together(written, [{"backend": name, "mode": mode} for name in backends]):
        assert (outcome.status, outcome.verdict.against) == ("ok", "reference"), outcome.reason
        assert ("grad.y" in outcome.evidence) == (mode != "infer")


@pytest.mark.parametrize(
    ("name", "mode", "blamed"),
    [("nearly_product", "infer", "output 0 at ["), ("doubled_gradient", "grad", "grad.x")],
)
def test_a_wrong_function_fails_its_reference(name, mode, blamed):
    outcome = check(function(name, XY, "product"), "torch", mode=mode)
    assert outcome.status == "mismatch" and blamed in outcome.reason


def test_a_sum_that_cancels_is_not_called_wrong():
    inputs = {"x": {"shape": [1000], "range": [1000, 1001]}}
    assert check(function("cancelling", inputs, "cancelling"), "numpy").status == "ok"


def test_imaginary_parts_are_checked():
    assert check(function("numpy.fft:fft", X, "numpy.fft:fft"), "numpy").status == "ok"
    assert check(function("conjugate_spectrum", X, "numpy.fft:fft"), "numpy").status == "mismatch"


def test_without_a_reference_the_majority_decides():
    entries = {"np": named("product"), "pytorch": named("nearly_product"), "jax": "jax.numpy:matmul"}
    contenders = [{"backend": name} for name in ("numpy", "torch", "jax", "paddle")]
    outcomes = check_together(definition(entries, XY, "function"), contenders)
    assert [outcome.status for outcome in outcomes] == ["ok", "mismatch", "ok", "unsupported"]


@pytest.mark.parametrize(
    ("name", "backend", "settings", "status", "words"),
    [
        ("in_place", "numpy", {}, "mismatch", "changes its input x"),
        ("in_place", "torch", {"mode": "grad"}, "mismatch", "changes its input x"),
        ("donating", "jax", {"compile": "eager"}, "mismatch", "donates its input x"),
        ("widening", "numpy", {}, "unsupported", "returned float64 where float32"),
        ("number", "numpy", {}, "error", "returned an object of type float; it must return numpy"),
        ("nothing", "numpy", {}, "error", "returned None; it must return numpy tensors"),
        ("boxed", "numpy", {}, "error", "boxed returned an object of type functions.Box; it must"),
        ("to_numpy", "torch", {}, "error", "an object of type numpy.ndarray; it must return torch"),
        ("one_thread", "torch", {}, "unsupported", "changes threads"),
        ("failing", "jax", {}, "error", ": return x.no_such_method())"),
        ("prodcut", "numpy", {}, "error", "Did you mean 'product'?"),
        ("calls", "numpy", {}, "error", "cannot be called"),
        ("no_such_library:f", "numpy", {}, "unavailable", "No module named 'no_such_library'"),
        ("transposed", "torch", {"shards": 2}, "unsupported", "shards=2"),
    ],
)
def test_what_is_caught(name, backend, settings, status, words):
    outcome = check(function(name), backend, **settings)
    assert outcome.status == status and words in outcome.reason


def test_images_are_not_rearranged_for_a_function():
    outcome = check(function("transposed", {"x": (1, 2, 3, 4)}), "torch", layout="nhwc")
    assert outcome.status == "unsupported" and "layout=nhwc" in outcome.reason


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("def f(x):\n    return x +\n", "error", "SyntaxError: invalid syntax (at broken.py:2: return x +)"),
        ("import no_such_library\n", "unavailable", "(at broken.py:1: import no_such_library)"),
        ("\nraise SystemExit(2)\n", "error", "(at broken.py:2: raise SystemExit(2))"),
    ],
)
def test_a_file_that_does_not_import_shows_its_line(text, status, words, tmp_path):
    (tmp_path / "broken.py").write_text(text)
    outcome = check(function(f"{tmp_path}/broken.py:f"), "numpy", fresh=True)
    assert outcome.status == status and words in outcome.reason


@pytest.mark.parametrize(("reference", "words"), [("failing", "no_such_method"), ("narrowing", "float64")])
def test_a_broken_reference_is_blamed(reference, words):
    outcome = check(function("transposed", X, reference), "torch", mode="grad")
    assert (
        outcome.status == "error"
        and "the `reference` function failed" in outcome.reason
        and words in outcome.reason
    )


@pytest.mark.parametrize("backend", ["numpy", "torch", "paddle"])
def test_a_view_is_remarked_on(backend):
    assert "no data is moved" in check(function("transposed"), backend).inspection.notes[0]
    assert not check(function("product", XY), backend).inspection.notes


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("kernels.py:f", "which backend"),
        ({"troch": "kernels.py:f"}, "Did you mean 'torch'"),
        ({"torch": "kernels.py"}, "file.py:name"),
        ({"torch": "a:f", "pytorch": "b:f"}, "twice"),
        ({"torch": {"cal": "a:f"}}, "Did you mean 'call'"),
        ({"torch": {"call": "a:f", "args": {"axis": 0}}}, "one place"),
    ],
)
def test_a_bad_target_is_refused(target, words):
    with pytest.raises(Invalid, match=words):
        resolved(definition(target, X, "function", axis=1))


@given(st.lists(st.sampled_from(["a", "b c", "..", "d:e"]), max_size=3), st.permutations(BACKENDS))
def test_identity_has_no_folders_and_no_order(folders, order):
    def identity(path, backends):
        written = definition(dict.fromkeys(backends, f"{path}:f"), X, "function")
        return repr(by_key()["function"][0].identity(resolved(written)))

    assert identity("/".join([*folders, "k.py"]), order) == identity("k.py", BACKENDS)


def test_a_sweep_ranks_a_kernel_and_catches_a_late_change(user):
    shutil.copy(FILE, user.folder)
    user.write(
        "conf/experiment/mine.yaml",
        """
        benchmarks:
          product:
            inputs: {x: [256, 256], y: [256, 8]}
            variants:
              builtin: {op: matmul}
              mine: {function: {numpy: "functions.py:product"}}
              wrong: {function: {numpy: "functions.py:nearly_product"}}
          late: {function: {numpy: "functions.py:in_place_later"}, inputs: {x: [65536]}}
        """,
    )
    records = user.sweeps("+experiment=mine", "backend=numpy", "cache=cold", "measure=quick", status=1)
    found = {record["settings"]["variant"]: record for record in records}
    assert found["mine"]["check"]["against"] == "reference" and found["mine"]["ratio"]
    assert (found["wrong"]["status"], found["wrong"]["ratio"]) == ("mismatch", None)
    assert found[None]["status"] == "mismatch" and "changes its input" in found[None]["reason"]


def test_an_archive_replays_without_the_users_files(user):
    user.write("code/random.py", "import sibling\nfrom tools.deep import twice\nf = twice\n")
    user.write("code/sibling.py", f"import sys\nassert not sys.argv[0].endswith({'__main__.py'!r})\n")
    user.write("tools/__init__.py", "")
    user.write("tools/deep.py", "from . import two\n\ndef twice(x):\n    return x * two.TWO\n")
    user.write("tools/two.py", "TWO = 2\n")
    user.write("tools/unused.py", "")
    user.write(
        "conf/experiment/mine.yaml",
        """
        benchmarks:
          file: {function: {numpy: "code/random.py:f"}, reference: "tools.deep:twice", inputs: {x: [4]}}
          in_package: {function: {numpy: "tools/deep.py:twice"}, inputs: {x: [4]}}
        """,
    )
    before = user.sweeps("+experiment=mine", "measure=quick")
    for folder in ("code", "tools", "conf"):
        shutil.rmtree(user.folder / folder)
    after = user.sweeps("replay", "out", out="again")
    assert [(r["id"], r["status"]) for r in after] == [(r["id"], "ok") for r in before]
    kept = {path.name for path in (user.folder / "out").rglob("*")}
    assert "two.py" in kept and not kept & {"unused.py", "__pycache__"}
    assert not list((user.folder / "again").rglob("__pycache__"))


def test_a_reference_gets_only_its_own_arguments_and_a_file_that_is_not_carried_is_named(user):
    user.write("src/hidden.py", "def double(x, block=1): return 2 * x")
    user.write(
        "k.py",
        """
        import sys
        sys.path.append("src")
        from hidden import double
        def plain(x): return x + x
        """,
    )
    user.write(
        "conf/experiment/mine.yaml",
        """
        benchmarks:
          twice:
            inputs: {x: [4]}
            reference: k.py:plain
            variants: {blocked: {function: {numpy: "k.py:double"}, args: {block: 16}}}
        """,
    )
    (record,) = user.sweeps("+experiment=mine", "measure=quick")
    assert record["check"]["against"] == "reference"
    assert "lacks src/hidden.py" in record["notes"]["backend_1"]


def test_a_file_that_args_name_is_noted_as_missing_from_the_archive(user):
    user.write("scaled.py", "def f(x, path, word):\n    return x * float(open(path).read())")
    user.write("scale.txt", "2")
    words = "scaled.py:f", "inputs.x=4", "args.path=scale.txt", "args.word=none.txt"
    (record,) = user.sweeps(*words, "backend=numpy", "measure=quick")
    (note,) = [note for note in record["notes"].values() if "archive lacks" in note]
    assert "scale.txt" in note
