"""`make oldest`: the oldest supported release of each framework, against the reference."""

import os

import onnx
import pytest
from hypothesis import given, settings

from mlbench.core import backends
from mlbench.graphs.operators import OPERATORS
from mlbench.worker.optimizers import OPTIMIZERS
from tests import harness
from tests.harness import definition
from tests.llm.common import llm
from tests.oldest.environments import ENVIRONMENTS, interpreter
from tests.operators.strategies import benchmarks

EXAMPLES = int(os.environ.get("MLBENCH_EXAMPLES", "5"))
MLP = definition("mlp", kind="model", input_size=8, hidden_size=16, layers=1, classes=4)
MODELS = {
    "resnet": definition("resnet", kind="model", size=8, image_size=24, classes=10),
    "transformer": definition("transformer", kind="model", timesteps=3, hidden_size=8, heads=2),
    "rnn": definition("rnn", kind="model", timesteps=4, vocabulary=9, input_size=4, hidden_size=8),
}
LAYERS = {
    "Dense": definition("Dense", {"x": (4, 5)}, kind="layer", units=3),
    "ReLU": definition("ReLU", {"x": (4, 5)}, kind="layer"),
    "BatchNormalization": definition("BatchNormalization", {"x": (8, 5)}, kind="layer"),
}
# What the frameworks get wrong themselves, as the manual lists: an operator's status and its reason.
FAULTS = {
    ("openvino", "infer", "batch_norm"): ("unsupported", "Training mode of BatchNormalization"),
    ("openvino", "infer", "transpose"): ("mismatch", "but the reference has"),
    ("paddle", "grad", "gather"): ("mismatch", "grad.x"),
}


def runs(*modes):
    """Each backend that has operators, in those of `modes` that it has, compiled in each way."""
    return [
        (name, compile, mode)
        for name in ENVIRONMENTS
        for backend in [backends.backend(name)]
        for compile in backend.compile
        for mode in modes
        if mode in backend.modes and backend.operators != ()
        # On the CPU, that is Paddle's inference engine.
        if (name, compile) != ("paddle", "jit") or mode == "infer"
    ]


def check(written, backend, **chosen):
    return harness.check(written, backend, interpreter=interpreter(backend), **chosen)


def record(written, backend, profile=False, **chosen):
    """A whole case, with its timing and later calls."""
    contenders = [{"backend": backend, **chosen}]
    (found,) = harness.records(written, contenders, interpreter=interpreter(backend), profile=profile)
    return found


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize(("backend", "compile", "mode"), runs("infer", "grad"))
def test_operator(backend, compile, mode, op):
    drawn = []

    @settings(max_examples=EXAMPLES)
    @given(benchmarks(op))
    def draw(written):
        drawn.append(written)

    draw()
    # Inductor takes seconds for each. The first that is drawn is the simplest.
    inductor = (backend, compile) == ("torch", "jit")
    # Its default for inference is a loop, which old releases cannot compile.
    chosen = {"rnn_impl": "unrolled"} if inductor and "recurrent" in op else {}
    status, words = FAULTS.get((backend, mode, op), (None, ""))
    fault = None
    for written in drawn[-1:] if inductor else drawn:
        outcome = check(written, backend, compile=compile, mode=mode, **chosen)
        if outcome.status == status and words in outcome.reason:
            fault = outcome.reason
        elif mode == "grad" and (op == "one_hot" or written.args.get("to", "").startswith("int")):
            assert "nothing to differentiate" in outcome.reason
        elif (backend, op) == ("openvino", "dropout"):
            assert "has no dropout" in outcome.reason
        else:
            assert outcome.status == "ok", f"{outcome.reason}\n{written!r}"
            assert outcome.verdict.against == ("statistics" if op == "dropout" else "reference")
    if fault:
        pytest.xfail(fault)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("backend", dict.fromkeys(name for name, _, _ in runs("infer")))
def test_model(backend, model):
    found = record(MODELS[model], backend, mode=backends.backend(backend).modes[-1], batch_size=2)
    assert (found.status, found.check.against) == ("ok", "reference"), found.reason


@pytest.mark.parametrize(("backend", "compile", "mode"), runs("train"))
def test_training(backend, compile, mode):
    for optimizer in OPTIMIZERS:
        outcome = check(MLP, backend, compile=compile, mode=mode, optimizer=optimizer, batch_size=2)
        assert outcome.status == "ok", f"{optimizer}: {outcome.reason}"
        assert outcome.verdict.against == "reference"


@pytest.mark.parametrize(
    ("backend", "chosen"),
    [
        *((name, {"batches_per_step": 3, "mode": "train"}) for name in ("tf", "jax", "torch", "paddle")),
        *((name, {"shards": 2, "mode": "train"}) for name in ("tf", "jax")),
        *((name, {"dtype": "float64"}) for name in ("tf", "jax", "torch", "paddle", "numpy")),
        *((name, {"dtype": "bfloat16"}) for name in ("tf", "jax", "torch")),
        *((name, {"weights": "constant"}) for name in ("tf", "jax", "onnxruntime", "openvino")),
        ("torch", {"weights": "constant", "compile": "jit"}),
        ("paddle", {"weights": "constant", "compile": "graph"}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_setting(backend, chosen):
    found = record(MLP, backend, batch_size=2, **chosen)
    assert (found.status, found.check.against) == ("ok", "reference"), found.reason


@pytest.mark.parametrize("backend", ["tf", "jax", "torch", "paddle", "onnxruntime", "openvino"])
def test_profile(backend):
    found = record(MLP, backend, profile=True, batch_size=2)
    assert found.status == "ok", found.reason
    if backend == "jax" and not found.profile:
        assert "cannot read its own profiles" in found.notes["profile"]
    else:
        assert found.profile and found.profile.operators, found.notes


@pytest.mark.parametrize("backend", dict.fromkeys(name for name, _, _ in runs("infer")))
def test_one_thread(backend):
    outcome = check(MLP, backend, threads=1)
    assert (outcome.status, outcome.settings["threads"]) == ("ok", 1), outcome.reason


def test_torch_refuses_to_go_on_eagerly_after_too_many_compilations():
    written = definition({"torch": "tests.oldest.theirs:ever_new"}, {"x": (4,)}, kind="function")
    found = record(written, "torch", compile="jit", compile_options={"backend": "eager"})
    assert found.status == "error"
    assert "limit" in found.reason


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("backend", "compile", "mode"),
    [run for run in runs("infer", "grad", "train") if backends.backend(run[0]).keras],
)
def test_keras_layer(backend, compile, mode, layer):
    """A layer has no reference, so it is held against the newest Keras."""
    old = check(LAYERS[layer], backend, compile=compile, mode=mode)
    if (backend, compile, mode) == ("torch", "jit", "train") and "tree.is_nested" in (old.reason or ""):
        pytest.xfail("torch 2.3 cannot compile the train step of Keras 3.7, in `fit` either")
    assert old.status == "ok", old.reason
    new = harness.check(LAYERS[layer], "jax", mode=mode)
    assert old.evidence.keys() == new.evidence.keys()
    for name, expected in new.evidence.items():
        assert old.evidence[name] == pytest.approx(expected, abs=1e-5), name


@pytest.mark.parametrize("mode", ["infer", "train"])
@pytest.mark.parametrize("backend", ["tf", "jax", "torch"])
def test_keras_loop(backend, mode):
    found = record(LAYERS["Dense"], backend, mode=mode, loop="keras", num_samples=16)
    assert found.status == "ok", found.reason


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_onnx_file(backend, tmp_path):
    text = "model (float[N, 8] x, float[8, 3] w) => (float[N, 3] y) { h = MatMul(x, w) y = Relu(h) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), tmp_path / "m.onnx")
    found = record(definition(str(tmp_path / "m.onnx"), kind="file"), backend, profile=True, batch_size=2)
    assert (found.status, found.check.against) == ("ok", "reference"), found.reason
    assert found.profile and found.profile.operators, found.notes


@pytest.mark.parametrize("phase", ["prefill", "decode"])
@pytest.mark.parametrize("backend", ["ctranslate2"])
def test_language_model(backend, phase, language_models):
    found = record(llm(language_models / "llama"), backend, phase=phase)
    assert (found.status, found.check.against) == ("ok", "source"), found.reason
