import os
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from mlbench.core import backends
from mlbench.worker import Settings, Unsupported, parts
from mlbench.worker.parts.onnx_file import OnnxFile
from mlbench.worker.parts.quantization import QuantizationPart
from mlbench_onnxruntime import quantizers, saturation

BACKEND = backends.backend("onnxruntime")
# A model's text, with the shapes of its input and of its weights.
MLP = (
    """(float[N, 64] x) => (float[N, 96] y)
    { h = Gemm<transB = 1>(x, a, bias) r = Relu(h) y = MatMul(r, b) }""",
    (4, 64),
    {"a": (128, 64), "bias": (128,), "b": (128, 96)},
)
CNN = (
    """(float[N, 3, H, W] x) => (float[N, 16, h, w] y) { c = Conv(x, a) r = Relu(c) y = Conv(r, b) }""",
    (1, 3, 16, 16),
    {"a": (16, 3, 3, 3), "b": (16, 16, 3, 3)},
)
# Its filter has more values than its matrix, but does less of the work.
PATCHES = (
    """(float[1, 3, 32, 32] x) => (float[1, 64, 64, 8] y)
    <int64[4] s = {1, 1, 64, 16}, int64[4] n = {1, 64, 1, 2}>
    { c = Conv<strides = [8, 8]>(x, a) r = Reshape(c, s) t = Tile(r, n) y = MatMul(t, b) }""",
    (1, 3, 32, 32),
    {"a": (64, 3, 8, 8), "b": (32, 8)},
)
LSTM = (
    "(float[5, 2, 32] x) => (float[5, 1, 2, 16] y) { y = LSTM<hidden_size = 16>(x, a, b) }",
    (5, 2, 32),
    {"a": (1, 64, 32), "b": (1, 64, 16)},
)
CONTRIB = (
    """(float[4, 64] x) => (float[4, 64] y)
    { g = com.microsoft.Gelu(x) h = MatMul(g, a) k = com.microsoft.Gelu(h) y = MatMul(k, b) }""",
    (4, 64),
    {"a": (64, 64), "b": (64, 64)},
)
BRANCH = (
    """(float[4, 64] x) => (float[4, 64] y) <float low = {-1000}> {
    m = ReduceMax<keepdims = 0>(x) c = Greater(m, low)
    y = If(c) <then_branch = t () => (float[4, 64] p) { p = MatMul(x, a) },
               else_branch = e () => (float[4, 64] q) { q = Neg(x) }> }""",
    (4, 64),
    {"a": (64, 64)},
)


def quantized(tmp_path, model, level, opset=17, **save):
    """What the part says of the model, and its operators. Its outputs must be near the original's."""
    text, shape, weights = model
    random = np.random.RandomState(0)
    proto = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1]> model {text}'
    )
    for name, size in weights.items():
        values = (random.standard_normal(size) / 8).astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    source, folder = tmp_path / "source", tmp_path / "result"
    source.mkdir(), folder.mkdir()
    onnx.save(proto, source / "model.onnx", **save)
    files = os.listdir(source)
    *samples, held_out = ({"x": random.standard_normal(shape).astype(np.float32)} for _ in range(9))
    spec = OnnxFile(str(source / "model.onnx"), {"x": "float32"}, {}, "float32", False, False)
    runtime = SimpleNamespace(settings=Settings("onnxruntime", compile="graph", quantize=level))

    found = parts.load(BACKEND, QuantizationPart).quantize(runtime, spec, samples, str(folder))

    assert os.listdir(source) == files
    assert all(name.startswith(found.name) for name in os.listdir(folder))
    # The cache moves it.
    path = folder.rename(tmp_path / "moved") / found.name
    exact, lossy = (ort.InferenceSession(each).run(None, held_out)[0] for each in (spec.path, path))
    assert 0.98 < np.corrcoef(exact.ravel(), lossy.ravel())[0, 1] < 1 - 1e-7
    graphs = quantizers._graphs(onnx.load(path).graph)
    return found, {node.op_type for graph in graphs for node in graph.node}


@pytest.mark.parametrize(
    ("model", "level", "operator"),
    [
        (MLP, "int8", "MatMulInteger"),
        (LSTM, "int8", "DynamicQuantizeLSTM"),
        (CONTRIB, "int8", "MatMulInteger"),
        (BRANCH, "int8", "MatMulInteger"),
        (MLP, "int4", "MatMulNBits"),
        (BRANCH, "int4", "MatMulNBits"),
    ],
)
def test_every_product_is_quantised_without_calibration(tmp_path, model, level, operator):
    found, operators = quantized(tmp_path, model, level)
    assert operator in operators and not operators & {"MatMul", "Gemm", "LSTM"}
    assert not found.calibrated and "100% of the weights" in found.method


@pytest.mark.parametrize("opset", [9, 11, 17])
def test_convolutions_are_calibrated(tmp_path, opset):
    found, operators = quantized(tmp_path, CNN, "int8", opset)
    assert found.calibrated and "QuantizeLinear" in operators


def test_a_convolution_that_does_little_of_the_work_stays_in_floats(tmp_path):
    found, operators = quantized(tmp_path, PATCHES, "int8")
    assert not found.calibrated and {"Conv", "MatMulInteger"} <= operators
    assert "; 2% of the weights" in found.method


@pytest.mark.parametrize("model", [MLP, CNN])
def test_no_sum_can_saturate_without_vnni(tmp_path, monkeypatch, model):
    monkeypatch.setattr(saturation, "saturates", lambda: True)
    monkeypatch.setattr(saturation, "is_harmless", lambda *_: False)
    found, _ = quantized(tmp_path, model, "int8")
    assert "no VNNI" in found.method
    for tensor in onnx.load(tmp_path / "moved" / found.name).graph.initializer:
        if tensor.data_type == tensor.INT8:
            assert 2 * 255 * np.abs(onnx.numpy_helper.to_array(tensor).astype(int)).max() < 2**15


@pytest.mark.parametrize("large_sums", [False, True])
def test_the_slower_unsigned_weights_are_used_only_where_signed_ones_saturate(tmp_path, large_sums):
    random = np.random.default_rng(0)
    # Two neighbouring products overflow only if both weights are large and have one sign.
    weights = random.uniform(0.8, 1, (16, 16, 3, 3)).astype(np.float32)
    if not large_sums:
        weights[:, 1:] *= random.uniform(-0.003, 0.003, (16, 15, 3, 3))
        weights[:, 0] *= random.choice([-1, 1], (16, 3, 3))
    proto = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> m (float[1, 16, 8, 8] x) => (float[1, 16, 6, 6] y)'
        "{ y = Conv(x, a) }"
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "a"))
    onnx.save(proto, source := str(tmp_path / "model.onnx"))
    *feeds, held_out = ({"x": random.random((1, 16, 8, 8), np.float32)} for _ in range(9))
    found = quantizers.quantize(source, "int8", feeds, str(tmp_path))
    assert ("U8U8" in found.method) == (large_sums and saturation.saturates())
    exact, lossy = (
        ort.InferenceSession(each).run(None, held_out)[0] for each in (source, tmp_path / found.name)
    )
    assert np.linalg.norm(lossy - exact) < 0.02 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("signed", "harmless"),
    [
        ("y = Add(x, small) z = Sub(x, small)", True),
        ("y = Add(x, small) z = Sub(x, large)", False),
        ("y = Identity(x) z = Concat<axis = 0>(x, x)", False),
    ],
)
def test_saturation_is_harmless_only_if_it_is_so_for_every_output(tmp_path, signed, harmless):
    bodies = ("y = Identity(x) z = Identity(x)", signed, "y = Sub(x, small) z = Add(x, small)")
    paths = [str(tmp_path / f"{place}.onnx") for place in range(3)]
    for body, path in zip(bodies, paths, strict=True):
        text = (
            '<ir_version: 8, opset_import: ["": 17]> m (float[4] x) => (float[4] y, float[N] z)'
            f"<float small = {{0.1}}, float large = {{0.13}}> {{ {body} }}"
        )
        onnx.save(onnx.parser.parse_model(text), path)
    assert saturation.is_harmless(*paths, [{"x": np.ones(4, np.float32)}]) == harmless


@pytest.mark.parametrize(("model", "level"), [(MLP, "int8"), (CNN, "int8"), (MLP, "int4")])
def test_a_large_model_keeps_its_weights_outside(tmp_path, monkeypatch, model, level):
    monkeypatch.setattr(quantizers, "MOST_INLINE_BYTES", 0)
    found, _ = quantized(tmp_path, model, level, save_as_external_data=True, location="weights.bin")
    assert (tmp_path / "moved" / f"{found.name}.data").exists()


@pytest.mark.parametrize(
    ("model", "level"),
    [
        (CNN, "int4"),
        (("(float[8, 8] x) => (float[8, 8] y) { y = MatMul(x, x) }", (8, 8), {}), "int8"),
        ((LSTM[0].replace("LSTM", "GRU"), LSTM[1], {"a": (1, 48, 32), "b": (1, 48, 16)}), "int8"),
    ],
)
def test_a_model_that_would_run_in_floats_is_unsupported(tmp_path, model, level):
    with pytest.raises(Unsupported, match=f"nothing in this model to compute in {level}"):
        quantized(tmp_path, model, level)


def test_int8_is_for_the_cpu():
    settings = Settings("onnxruntime", compile="graph", quantize="int8", device="cuda")
    assert "use device=cpu" in BACKEND.refusal(settings)
