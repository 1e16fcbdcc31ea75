import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from mlbench.checking.references import onnx_evaluator
from mlbench.core import backends
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid
from mlbench.kinds.onnx_file.kind import KIND, MOST_REFERENCE_INPUTS
from mlbench.kinds.registry import kind_of
from mlbench.planning.support import refusal
from mlbench.worker import Failure, Settings
from mlbench.worker.messages import save_arrays
from tests import harness
from tests.harness import check, check_together, definition

ORT = Settings("onnxruntime", compile="graph")
WEIGHT = np.random.RandomState(0).standard_normal((8, 3)).astype(np.float32)
DENSE = "(float[N, 8] x) => (float[N, 3] y) { h = MatMul(x, w) y = Relu(h) }"
TOKENS = """(int64[batch, time] ids, bool[batch, time] mask) => (float[batch, time, 3] y, bool[batch, time] n)
    { y = Gather(w, ids) n = Not(mask) }"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    # The session's servers must not start in a folder that is about to go.
    harness.pool()
    monkeypatch.chdir(tmp_path)


def saved(text=DENSE, name="model.onnx", weight=WEIGHT, opset=17, inputs=(), **save):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    if weight is not None:
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    path = Path(name).absolute()
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, **save)
    return definition(name, inputs, kind="file")


def resolved(written, **settings):
    return kind_of(written).resolve(written, replace(ORT, **settings))


def shapes(found):
    return {name: spec.shape for name, spec in found.inputs.items()}


def workspace(folder, settings=ORT):
    return Workspace(settings, None, folder, {}, lambda path: folder / "moved" / path, None)


def test_a_lone_contender_is_held_against_the_evaluator():
    outcome = check(saved(), "onnxruntime", batch_size=5)
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference")
    assert outcome.evidence["out.0"].shape == (5, 3)
    assert outcome.settings["dtype"] == "float32"


def test_the_evaluator_catches_a_wrong_output(monkeypatch):
    # The contender runs another file than the evaluator reads.
    other = str(Path(saved(name="other.onnx", weight=WEIGHT * 1.01).target).absolute())
    job = KIND.job
    monkeypatch.setattr(
        KIND, "job", lambda *both: replace(job(*both), spec=replace(job(*both).spec, path=other))
    )
    outcome = check(saved(), "onnxruntime", batch_size=5)
    assert outcome.status == "mismatch"
    assert "evaluator, with which ONNX Runtime without graph optimisations agrees" in outcome.reason


@pytest.mark.parametrize(
    "node",
    [
        "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], ceil_mode = 1>",
        "MaxPool<kernel_shape = [3, 3], pads = [0, 1, 2, 0]>",
        "AveragePool<kernel_shape = [3, 3], strides = [3, 3], ceil_mode = 1, count_include_pad = 1>",
        None,
    ],
)
def test_the_evaluators_own_faults_condemn_nobody(node):
    if node:
        written = saved(f"(float[1, 2, 7, 7] x) => (float[1, 2, h, w] y) {{ y = {node}(x) }}", weight=None)
    else:
        path = Path(onnx.__file__).parent / "backend/test/data/light/light_squeezenet.onnx"
        written = definition(str(path), kind="file")
    outcome = check(written, "onnxruntime")
    assert outcome.status == "ok", outcome.reason
    # A later release of onnx may have mended it.
    assert outcome.verdict.against == "reference" or "bugs of its own" in outcome.verdict.scope


def test_the_evaluator_condemns_only_with_a_witness(tmp_path):
    right = {"out.0": WEIGHT, "out.1": WEIGHT + 1}

    def call(function, request, *preload):
        if function is not onnx_evaluator.save_outputs:
            raise Failure("it cannot load the model")
        # It is wrong about the second output.
        return save_arrays(right | {"out.1": WEIGHT[1:]}, request.folder)

    place = SimpleNamespace(settings=ORT, paths={}, folder=tmp_path, call=call)
    judge = onnx_evaluator.OnnxReference(lambda _: "").oracle(place, None)
    verdict = judge(right, [lambda: right])
    assert (verdict.undecided, verdict.problem) == (True, None)
    assert "output 1 has the shape" in verdict.scope
    for fault in (WEIGHT * 1.01, WEIGHT.T):
        wrong = right | {"out.0": fault}
        assert judge(wrong).undecided and judge(wrong, [lambda wrong=wrong: wrong, dict]).undecided
        assert "another contender agrees: output 0" in judge(wrong, [lambda: right]).problem
    assert "is nan" in judge(right | {"out.1": WEIGHT * np.nan}).problem


def test_variants_get_the_same_values_whatever_they_call_their_input():
    ours, theirs = saved(), saved(DENSE.replace("x", "pixels"), "other.onnx")
    settings = replace(ORT, variant="any")
    one, other = (dict(KIND.arrays(resolved(each), settings)) for each in (ours, theirs))
    assert np.array_equal(one["x"], other["pixels"])
    assert "must take the same" in KIND.clash(resolved(ours), resolved(theirs, batch_size=2), ORT)


def test_an_old_opset_keeps_its_meaning():
    text = "(float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax<axis = 1>(x) }"
    outcome = check(saved(text, weight=None, opset=11), "onnxruntime")
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference")
    np.testing.assert_allclose(outcome.evidence["out.0"].sum((1, 2)), 1, rtol=1e-5)


def test_what_the_evaluator_lacks_is_said_and_left_to_peers():
    written = saved("(float[4] x) => (float[4] y) { y = com.microsoft.QuickGelu(x) }", weight=None)
    alone = check(written, "onnxruntime")
    assert (alone.status, alone.verdict.against) == ("ok", "none")
    assert "QuickGelu" in alone.verdict.scope
    pair = check_together(written, [{"backend": "onnxruntime", "tag": tag} for tag in "ab"])
    assert [(each.status, each.verdict.against) for each in pair] == [("ok", "peers")] * 2


def test_the_evaluator_is_bounded(monkeypatch):
    monkeypatch.setattr(onnx_evaluator, "MOST_SECONDS", 0.001)
    text = (
        "(float[1, 8, 128, 128] x) => (float[1, 8, 126, 126] y) { y = AveragePool<kernel_shape = [3, 3]>(x) }"
    )
    slow = check(saved(text, weight=None), "onnxruntime")
    assert (slow.status, slow.verdict.against) == ("ok", "none")
    assert "took over" in slow.verdict.scope
    large = check(saved(), "onnxruntime", batch_size=MOST_REFERENCE_INPUTS // 8 + 1)
    assert "inputs have over" in large.verdict.scope


@pytest.mark.parametrize(
    "body",
    [
        "y = RandomNormalLike(x)",
        "r = Constant<value = float {0.5}>() t = Constant<value = bool {1}>() y = Dropout(x, r, t)",
    ],
)
def test_a_random_model_is_not_called_wrong(body):
    written = saved(f"(float[64] x) => (float[64] y) {{ {body} }}", weight=None)
    for outcome in check_together(written, [{"backend": "onnxruntime", "tag": tag} for tag in "ab"]):
        assert (outcome.status, outcome.verdict.against) == ("ok", "none")
        assert "random" in outcome.verdict.scope


def test_symbolic_axes_are_filled_from_inputs_and_shared():
    written = saved(TOKENS, inputs={"ids": {"shape": (2, 40), "range": (0, 8)}})
    found = resolved(written, batch_size=7)
    assert shapes(found) == {"ids": (2, 40), "mask": (2, 40)}
    assert [spec.dtype for spec in found.inputs.values()] == ["int64", "bool"]
    assert "batch_size" not in KIND.uses(found, ORT)
    assert KIND.work(found, ORT).items == 2
    outcome = check(written, "onnxruntime")
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference")
    assert len(np.unique(outcome.evidence["out.0"].reshape(-1, 3), axis=0)) == 8


def test_the_leading_axis_is_the_batch():
    assert shapes(resolved(saved())) == {"x": (1, 8)}
    found = resolved(saved(), batch_size=6)
    assert (shapes(found), KIND.work(found, ORT).items) == ({"x": (6, 8)}, 6)
    assert "batch_size" in KIND.uses(found, ORT)
    fixed = resolved(saved(DENSE.replace("N", "2"), name="fixed.onnx"), batch_size=6)
    assert (shapes(fixed), KIND.uses(fixed, ORT)) == ({"x": (2, 8)}, [])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, r"inputs.ids: .*open: \[batch, time\]"),
        ({"idz": (1, 2)}, "Did you mean 'ids'"),
        ({"ids": (1, 2, 3)}, r"takes the shape \[batch, time\], not \[1, 2, 3\]"),
        (
            {"ids": (1, 2), "mask": (1, 3)},
            "inputs.mask: the axis 'time' is 3 here, but was 2 in an earlier place",
        ),
        ({"ids": {"shape": (1, 2), "dtype": "int32"}}, "takes int64, not int32"),
        ({"mask": {"shape": (1, 2), "range": (0, 5)}}, "fit bool"),
    ],
)
def test_inputs_that_do_not_fit_the_file(inputs, message):
    with pytest.raises(Invalid, match=message):
        resolved(saved(TOKENS, inputs=inputs))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.onnx", None, "cannot read 'absent.onnx': No such file"),
        ("model.pt", b"", "a .keras or .onnx file"),
        ("empty.onnx", b"", "'empty.onnx' is incomplete"),
        ("text.onnx", b"version https://example.invalid/spec/v1\n", "'text.onnx' is corrupt"),
        ("text.keras", b"not a zip", "'text.keras' is corrupt"),
    ],
)
def test_a_file_that_is_no_model(name, content, message):
    if content is not None:
        Path(name).write_bytes(content)
    with pytest.raises(Invalid, match=message):
        resolved(definition(name, kind="file"))


def test_a_file_cut_short_anywhere_is_invalid():
    saved()
    whole = Path("model.onnx").read_bytes()
    # The last entry, for a domain that the model does not use, may go unnoticed.
    for length in range(whole.index(b"com.microsoft") - 4):
        Path(f"{length}.onnx").write_bytes(whole[:length])
        with pytest.raises(Invalid):
            resolved(definition(f"{length}.onnx", kind="file"))


def test_strings_are_unsuitable():
    with pytest.raises(Invalid, match=r"input 'x' \(string\)"):
        resolved(saved("(string[2] x) => (string[2] y) { y = Identity(x) }"))


def test_a_model_that_the_runtime_rejects_is_an_error_with_its_name():
    outcome = check(saved("(float[4] x) => (float[4] y) { y = Relu(nowhere) }"), "onnxruntime")
    assert outcome.status == "error"
    assert "model.onnx" in outcome.reason and "nowhere" in outcome.reason


def test_external_weights_are_among_the_files(tmp_path):
    written = saved(name="models/m.onnx", save_as_external_data=True, location="m.bin", size_threshold=0)
    found = resolved(written)
    assert KIND.files(found) == {"models/m.onnx": False, "models/m.bin": False}
    assert KIND.identity(found) == "m.onnx"
    shutil.copytree("models", "moved/models")
    assert KIND.job(found, workspace(tmp_path)).spec.path == str(tmp_path / "moved/models/m.onnx")
    assert check(written, "onnxruntime").verdict.against == "reference"

    Path("models/m.onnx").rename("m.onnx")
    apart = replace(workspace(tmp_path), locate=lambda name: Path(name.replace("models/m.onnx", "m.onnx")))
    (weight,) = onnx.load(KIND.job(found, apart).spec.path).graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(weight), WEIGHT)
    with pytest.raises(Invalid, match=r"'m\.bin', which is missing"):
        resolved(definition("m.onnx", kind="file"))


def test_the_dtype_is_the_files_own():
    assert "use dtype=float32" in check(saved(), "onnxruntime", dtype="float64").reason
    text = "(float[N, 8] x) => (float[N, 3] y) { a = Cast<to = 11>(x) b = MatMul(a, w) y = Cast<to = 1>(b) }"
    wide = saved(text, name="wide.onnx", weight=WEIGHT.astype(np.float64))
    assert "use dtype=float64" in check(wide, "onnxruntime").reason
    outcome = check(wide, "onnxruntime", dtype="float64")
    assert (outcome.status, outcome.settings["dtype"]) == ("ok", "float64")
    whole = saved("(int32[4] x) => (int32[4] y) { y = Add(x, x) }", name="whole.onnx", weight=None)
    assert check(whole, "onnxruntime").settings["dtype"] == "int32"


def test_float16_between_a_files_own_casts_is_not_computed_in_float32():
    text = "(float[5] x) => (float[5] y) { a = Cast<to = 10>(x) b = Softplus(a) y = Cast<to = 1>(b) }"
    outcome = check(saved(text, weight=None), "onnxruntime")
    assert outcome.status == "unsupported"
    assert "float16 kernel" in outcome.reason


@pytest.mark.parametrize(
    ("backend", "settings", "reason"),
    [
        ("torch", {}, "does not run .onnx files"),
        ("onnxruntime", {"mode": "eval"}, "use mode=infer"),
        ("onnxruntime", {"shards": 2}, "use shards=1"),
    ],
)
def test_refusals(backend, settings, reason):
    assert reason in refusal(
        resolved(saved()), Settings(backend, backends.backend(backend).compile[0], **settings)
    )


def test_keras_files(keras_models, tmp_path):
    shutil.copytree(keras_models, tmp_path, dirs_exist_ok=True)
    shutil.copytree(keras_models, tmp_path / "moved")
    orders = json.loads(Path("inputs.json").read_text())
    settings = Settings("jax", compile="jit", mode="train")
    for name in ("list", "tuple", "dict"):
        found = resolved(definition(f"{name}.keras", {"a": (4, 6)}, kind="file"), batch_size=4)
        assert (shapes(found), found.inputs["a"].dtype) == ({"z": (4, 3), "a": (4, 6)}, "int32")
        job = kind_of(found).job(found, workspace(tmp_path, settings))
        assert (job.kind, list(job.spec.inputs)) == ("keras_file", orders[name])
    assert refusal(found, settings) is None
    assert "Keras does not run on numpy" in refusal(found, Settings("numpy", compile="eager"))
    assert "use dtype=float16" in refusal(resolved(definition("half.keras", kind="file")), settings)
    with pytest.raises(Invalid, match="lambda, which mlbench does not run"):
        resolved(definition("lambda.keras", kind="file"))
    with zipfile.ZipFile("odd.keras", "w") as archive:
        archive.writestr("config.json", "[]")
    with pytest.raises(Invalid, match="not a Keras 3 model"):
        resolved(definition("odd.keras", kind="file"))
