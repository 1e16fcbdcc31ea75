"""The lines that run a case without mlbench, run with the real frameworks."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from mlbench.cli.doctor import ONE_CALL
from mlbench.core import backends
from mlbench.kinds.hub.kind import PRELOAD
from mlbench.sweeps.tuning.snippets import snippet
from mlbench.worker import Settings
from tests import harness
from tests.exports.common import INT8, OPENVINO, ORT, TORCH, factory
from tests.harness import definition
from tests.llm.common import RUNTIMES, llm, on

RUNNER = Path(__file__).with_name("snippet_runner.py")
ONE = {"threads": 1}
COMPILED = "request.get_compiled_model().get_property"
X = np.arange(-12, 12, dtype=np.float32).reshape(3, 8) / 8
KERNELS = """
def shifted(x, *, by, power):
    return (x - by) ** power

def both(x):
    return {"double": x * 2, "square": x * x}

def echo(**inputs):
    return [each + 0 for each in inputs.values()]
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("it's here").mkdir()
    Path("it's here/my-kernels.py").write_text(KERNELS)
    np.save("x.npy", X)


def timed(written, contenders):
    """Each contender's case and record."""
    planned = harness.comparison(written, contenders, measure=ONE_CALL.measure, keep_exports=True)
    records = harness.engine().run(planned, calibrate=False)
    assert [each.reason for each in records if each.status != "ok"] == []
    return list(zip(planned.cases, records, strict=True))


def lines(case, record, **changes):
    """With `changes`, those of a contender that ended as this one did."""
    case = case.model_copy(update={"settings": replace(case.settings, **changes)})
    return snippet(case, record, harness.pool().logs.parent)


def run(source, *probes, beside=None, before="", **server):
    """In a new interpreter, unless that would take seconds to import the backend `beside`."""
    request = {"folder": str(Path.cwd()), "source": source, "probes": probes, "before": before}
    if beside:
        found = harness.call_beside(Settings(beside), "tests.exports.snippet_runner:run", request, **server)
    else:
        found = subprocess.check_output([sys.executable, RUNNER], input=json.dumps(request), text=True)
    return json.loads(found)


def with_transformers(source, *probes, **options):
    return run(source, *probes, beside="torch", preload=PRELOAD["transformers"], **options)


def given(shape=X.shape, **spec):
    return {"shape": shape, "file": "x.npy", **spec}


def function(name, backend, inputs, options=(), **args):
    return definition({backend: f"it's here/my-kernels.py:{name}"}, inputs, "function", options, **args)


def test_a_hub_model_gives_the_timed_outputs_on_every_runtime(hub_models):
    written = definition(str(hub_models / "bert"), kind="hub", sequence=12)
    torch, *exports = timed(written, [TORCH | ONE, ORT | ONE, OPENVINO | ONE, ORT | INT8, OPENVINO | INT8])
    seed = "import numpy; numpy.random.seed(0)"
    by_hand = f"transformers.AutoModel.from_pretrained({written.name!r})(inputs['input_ids'])[0]"
    probes = ("torch.get_num_threads()", "outputs[0].is_inference()", "model.training", "inputs")
    outputs, wanted, *state, inputs = with_transformers(
        lines(*torch), "outputs[0]", by_hand, *probes, before=seed
    )
    np.testing.assert_allclose(outputs, wanted, atol=1e-5)
    assert state == [1, True, False] and np.shape(inputs["input_ids"]) == (1, 12)
    assert (inputs["attention_mask"], inputs["token_type_ids"]) == ([[1] * 12], [[0] * 12])

    probes = {
        "onnxruntime": ["session.get_session_options().intra_op_num_threads", "session.get_providers()"],
        "openvino": [
            f"{COMPILED}('INFERENCE_NUM_THREADS')",
            f"{COMPILED}('INFERENCE_PRECISION_HINT').get_type_name()",
            f"{COMPILED}('KEY_CACHE_PRECISION').get_type_name()",
            "sys.modules['openvino_telemetry']",
        ],
    }
    found = [run(lines(c, r), "outputs[0]", *probes[r.backend], before=seed) for c, r in exports]
    assert [each[1:] for each in found[:2]] == [[1, ["CPUExecutionProvider"]], [1, "f32", "f32", None]]
    errors = [np.abs(np.subtract(each[0], wanted)).max() for each in found]
    assert max(errors[:2]) < 1e-4 < min(errors[2:]) and max(errors) < 1


def test_a_hub_id_is_loaded_at_the_revision_that_was_timed(hub_models):
    ((case, record),) = timed(definition(str(hub_models / "whisper"), kind="hub"), [TORCH])
    probes = ("type(model).__name__", "outputs[0].shape")
    assert with_transformers(lines(case, record), *probes) == ["WhisperEncoder", [1, 6, 8]]

    remote = case.model_copy(update={"definition": definition("openai/whisper-tiny", kind="hub")})
    pinned = record.model_copy(update={"details": record.details | {"revision": "abc123"}})
    assert "'openai/whisper-tiny', dtype='float32', revision='abc123'" in lines(remote, pinned)
    assert lines(remote, record) is None


def test_layout_precision_and_onednn_take_effect_on_torch(hub_models):
    (native,) = timed(definition(str(hub_models / "resnet"), kind="hub", image_size=20), [TORCH])
    tensors = "(inputs['pixel_values'], next(model.parameters()))"
    probes = (
        f"[each.is_contiguous(memory_format=torch.channels_last) for each in {tensors}]",
        f"[str(each.dtype) for each in (*{tensors}, outputs.logits)]",
        "torch.backends.mkldnn.enabled",
    )
    single, half = "torch.float32", "torch.bfloat16"
    assert with_transformers(lines(*native), *probes) == [[True] * 2, [single] * 3, True]
    case, record = native
    plain = record.model_copy(update={"settings": record.settings | {"layout": "nchw"}})
    mixed = lines(case, plain, layout="nchw", autocast="bfloat16", onednn=False)
    assert with_transformers(mixed, *probes) == [[False] * 2, [single, single, half], False]


def test_a_factory_gets_its_keywords_and_not_the_inputs_of_its_loss():
    inputs = {
        "tokens": {"shape": (2, 3), "dtype": "int64", "range": (90, 100)},
        "scales": {"shape": (3,), "value": [1, 2, 3]},
        "labels": {"shape": (2,), "dtype": "int64"},
    }
    loss = f"{RUNNER.with_name('models.py')}:cross_entropy"
    written = factory("Ranker", inputs, loss=loss, outputs=["logits"])
    ((case, record),) = timed(written, [TORCH | {"dtype": "float64"}])
    probes = ("outputs.logits", "model(**inputs).logits", "str(outputs.logits.dtype)", "inputs")
    outputs, wanted, dtype, made = run(lines(case, record), *probes, beside="torch")
    assert (outputs, dtype, list(made)) == (wanted, "torch.float64", ["tokens", "scales"])
    assert made["scales"] == [1, 2, 3] and np.min(made["tokens"]) >= 90

    # A backend that only notes its arguments stands in for Inductor, which takes seconds.
    spy = (
        "import torch; torch.seen = []; torch._dynamo.register_backend(name='spy', compiler_fn="
        "lambda graph, _, **more: torch.seen.append([more, torch._inductor.config.freezing]) or graph)"
    )
    options = {"backend": "spy", "fullgraph": True, "mode": "max-autotune", "freezing": True}
    compiled = lines(case, record, compile="jit", compile_options=options)
    shapes = "[each.shape for each in outputs]"
    (((arguments, freezing),), shapes) = run(compiled, "torch.seen", shapes, beside="torch", before=spy)
    assert freezing and arguments["options"]["max_autotune"] and shapes == [[2, 10]]


@pytest.mark.parametrize(
    ("backend", "how", "probe", "wanted"),
    [
        ("jax", "jit", "[compiled._cache_size(), os.environ['PJRT_NPROC']]", [1, "1"]),
        (
            "tf",
            "jit",
            "[compiled._jit_compile, tf.config.threading.get_intra_op_parallelism_threads()]",
            [1, 1],
        ),
        ("paddle", "graph", "compiled.get_traced_count()", 1),
    ],
)
def test_a_function_is_compiled_as_it_was_timed(backend, how, probe, wanted):
    written = function("shifted", backend, {"x": given(), "by": {"shape": (8,), "value": 3}}, power=3)
    (found,) = timed(written, [{"backend": backend, "compile": how, "dtype": "float64", **ONE}])
    outputs, dtype, state = run(lines(*found), "outputs", "str(outputs.dtype)", probe, beside=backend)
    np.testing.assert_allclose(outputs, (X - 3) ** 3)
    assert "float64" in dtype and state == wanted


def test_variables_are_set_before_the_imports_and_given_files_are_read():
    np.savez("one.npz", only=X)
    save_file({"c": X[0], "other": X}, "two.safetensors")
    inputs = {
        "a": given((2, 8)),
        "not a name": given(file="one.npz", dtype="float64"),
        "c": given(file="two.safetensors"),
        "d": {"shape": (50,), "range": (5, 6)},
    }
    settings = {"backend": "numpy", "env": {"FACTOR": "it's 2"}, **ONE}
    (found,) = timed(function("echo", "numpy", inputs, {"keywords": True}), [settings])
    threads = "[pool['num_threads'] for pool in __import__('threadpoolctl').threadpool_info()]"
    probes = ("outputs", "[each.dtype.name for each in outputs]", threads, "dict(os.environ)")
    (*outputs, drawn), dtypes, pools, variables = run(lines(*found), *probes)
    assert outputs == [X[:2].tolist(), X.tolist(), [X[0].tolist()] * 3] and 5 <= min(drawn) < max(drawn) <= 6
    assert dtypes == ["float32", "float64", "float32", "float32"] and pools == [1]
    assert (variables["FACTOR"], variables["HF_HUB_DISABLE_TELEMETRY"]) == ("it's 2", "1")


def test_an_onnx_file_gets_the_sizes_that_were_timed():
    text = (
        "<ir_version: 8, opset_import: ['' : 17]> g (float[rows, 8] x) => (float[rows, 8] y) { y = Relu(x) }"
    )
    onnx.save(onnx.parser.parse_model(text.replace("'", '"')), "it's here/relu.onnx")
    options = {"compile_options": {"PERF_COUNT": True}}
    ort, openvino = timed(
        definition("it's here/relu.onnx", {"x": given()}, "file"), [ORT, OPENVINO | options]
    )
    wanted = [np.maximum(X, 0).tolist()]
    assert run(lines(*ort), "outputs", "session.get_outputs()[0].shape") == [wanted, [3, 8]]
    probes = ("outputs", "list(model.output().shape)", f"{COMPILED}('PERF_COUNT')")
    assert run(lines(*openvino), *probes) == [wanted, [3, 8], "YES"]


@pytest.mark.parametrize("backend", ["jax", "tf", "torch"])
def test_a_keras_file_gets_its_inputs_in_their_nest(backend, keras_models):
    (found,) = timed(definition(str(keras_models / "two.keras"), kind="file"), [{"backend": backend}])
    outputs, name = run(lines(*found), "outputs", "os.environ['KERAS_BACKEND']", beside=backend, keras=True)
    assert outputs == [[[3, 4]], [[[1, 1]] * 5]] and name == backends.backend(backend).keras


def test_a_language_model_generates_the_same_tokens_on_every_runtime(language_models):
    torch, *others = timed(llm(language_models / "llama"), on(*RUNTIMES, phase="decode", batch_size=2, **ONE))
    # No end token follows these prompts.
    seed = "import numpy; numpy.random.seed(1)"
    by_hand = "model.generate(inputs['prompt'], max_new_tokens=7, do_sample=False)[:, 12:]"
    outputs, wanted, attention = with_transformers(
        lines(*torch, attention="eager"), "outputs", by_hand, "model.config._attn_implementation", before=seed
    )
    assert outputs == wanted and np.shape(wanted) == (2, 7) and attention == "eager"
    for case, record in others:
        source = lines(case, record)
        assert str(harness.pool().logs.parent / "exports" / case.id) in source
        # CTranslate2 imports torch and transformers, which takes seconds, if it finds them.
        before = f"{seed}; import sys; sys.modules['torch'] = sys.modules['transformers'] = None"
        assert run(source, "outputs", before=before) == [wanted], record.backend


def test_what_the_lines_cannot_express_gives_none():
    ((case, record),) = timed(function("both", "numpy", {"x": given()}), [{"backend": "numpy"}])
    assert lines(case, record, tag="a", cache="cold", seed=3) == lines(case, record) is not None
    unknown = [{"mode": "grad"}, {"shards": 2}, {"python": "old"}, {"rev": "main"}, {"onednn": False}]
    unknown += [{"env": {"LD_PRELOAD": "libjemalloc.so"}}, {"backend": "popart"}]
    assert [lines(case, record, **each) for each in unknown] == [None] * len(unknown)
    assert lines(case, record.model_copy(update={"status": "mismatch"})) is None
    for changes in ({"options": {"reset": "a.py:clear"}}, {"options": {"new": 1}}, {"args": {"x": np.inf}}):
        changed = case.model_copy(update={"definition": case.definition.model_copy(update=changes)})
        assert lines(changed, record) is None
    assert lines(*timed(definition("relu", {"x": (4,)}), [{"backend": "numpy"}])[0]) is None

    # Its name is taken, so `import numpy` would give another `both` than was timed.
    Path("it's here/numpy.py").write_text(KERNELS)
    hidden = definition({"numpy": "it's here/numpy.py:both"}, {"x": given()}, "function")
    assert lines(*timed(hidden, [{"backend": "numpy"}])[0]) is None
