"""The double refuses the mistakes that PopART does, so that passing against it means something."""

import importlib
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.popart.sdk import DOUBLE

X = np.arange(6, dtype=np.float32).reshape(1, 2, 3)


@pytest.fixture(scope="module")
def popart():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(DOUBLE)
        for name in ("onnx", "hydra", "omegaconf", "pydantic"):
            patch.delitem(sys.modules, name, raising=False)
        module = importlib.import_module("popart")
    yield module
    for name in [name for name in sys.modules if name.startswith("popart")]:
        del sys.modules[name]


def model(first=None, ipus=(), shape=X.shape, dtype=np.float32, more=None, opset=11, ir=6):
    """The sum of x times w, unless `first` makes y in another way."""
    nodes = [first or helper.make_node("Mul", ["x", "w"], ["y"])]
    nodes.append(helper.make_node("ReduceSum", ["y"], ["loss"], axes=[0, 1, 2], keepdims=0))
    for node, ipu in zip(nodes, ipus, strict=False):
        node.attribute.append(helper.make_attribute("__ipu_number", ipu))
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    inputs = [helper.make_tensor_value_info("x", element, shape)]
    outputs = [helper.make_tensor_value_info("loss", element, [])]
    weights = [numpy_helper.from_array(v, k) for k, v in (more or {"w": np.full(3, 2, dtype)}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir).SerializeToString()


def session(popart, data=None, ipus=1, batches=1, loss=None, **chosen):
    options = popart.SessionOptions()
    for key, value in chosen.items():
        setattr(options, key, value)
    flow = popart.DataFlow(batches, {"loss": popart.AnchorReturnType("All")})
    device = popart.DeviceManager().acquireAvailableDevice(ipus)
    if loss is None:
        return popart.InferenceSession(data or model(), flow, device, userOptions=options)
    optimizer = popart.SGD({"defaultLearningRate": (0.1, True)})
    return popart.TrainingSession(data or model(), flow, loss, optimizer, device, userOptions=options)


def run(popart, made, x, upload=True):
    made.prepareDevice()
    if upload:
        made.weightsFromHost()
    anchors = made.initAnchorArrays()
    made.run(popart.PyStepIO({"x": x}, anchors))
    return anchors["loss"]


def importing(code, **variables):
    environment = {**os.environ, "PYTHONPATH": str(DOUBLE), **variables}
    environment = {key: value for key, value in environment.items() if value is not None}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    ).stderr


def test_it_computes_each_batch(popart):
    assert run(popart, session(popart, batches=2), np.stack([X, -X])).tolist() == [30, -30]


def test_it_trains_by_the_real_gradient(popart):
    # The gradient is [3, 5, 7], so a step lowers the loss by 0.1 x 83.
    losses = run(popart, session(popart, batches=2, loss="loss"), np.stack([X, X]))
    assert losses.tolist() == pytest.approx([30, 21.7])


def test_it_cannot_give_a_user_a_time():
    assert "runs only under pytest" in importing("import popart", PYTEST_CURRENT_TEST=None)


@pytest.mark.parametrize("module", ["onnx", "hydra"])
def test_it_refuses_to_be_imported_after(module):
    assert f"{module} was imported before popart" in importing(f"import {module}, popart")


def test_it_refuses_a_model_object(popart):
    with pytest.raises(TypeError, match="path or serialized"):
        session(popart, onnx.load_from_string(model()))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"opset": onnx.defs.onnx_opset_version()}, "opset"),
        ({"ir": onnx.IR_VERSION}, "IR version"),
        ({"shape": ["batch", 2, 3]}, "symbolic"),
        ({"dtype": np.int64}, "int64"),
        ({"first": helper.make_node("Cast", ["x"], ["y"], to=TensorProto.INT64)}, "int64"),
        ({"first": helper.make_node("Gelu", ["x"], ["y"])}, "no operator Gelu"),
    ],
    ids=["opset", "ir", "symbolic batch", "int64 labels", "int64 cast", "new operator"],
)
def test_it_refuses_a_modern_model(popart, mistake, message):
    with pytest.raises(popart.popart_exception, match=message):
        session(popart, model(**mistake))


def test_it_refuses_batch_norm_with_one_output_in_training(popart):
    data = model(helper.make_node("BatchNormalization", ["x", *"wwww"], ["y"]), more={"w": X[0, :, 1]})
    session(popart, data)
    with pytest.raises(popart.popart_exception, match="5 outputs"):
        session(popart, data, loss="loss")


def test_it_refuses_tile_repeats_as_an_initializer_in_training(popart):
    data = model(helper.make_node("Tile", ["x", "n"], ["y"]), more={"n": np.array([2, 1, 1])})
    assert run(popart, session(popart, data), X) == 30
    with pytest.raises(popart.popart_exception, match="Tile must be a constant"):
        session(popart, data, loss="loss")


def test_it_refuses_aionnx_on_opset_11(popart):
    with pytest.raises(popart.popart_exception, match="opset 10"):
        _ = popart.Builder(model()).aiOnnx


@pytest.mark.parametrize("placed", [[0], []], ids=["loss", "everything"])
def test_it_refuses_what_is_left_unplaced(popart, placed):
    with pytest.raises(popart.popart_exception, match="every op must be placed"):
        session(popart, model(ipus=placed), ipus=2, virtualGraphMode=popart.VirtualGraphMode.Manual)


def test_it_refuses_a_placement_with_the_mode_off(popart):
    with pytest.raises(popart.popart_exception, match="mode is Off"):
        session(popart, model(ipus=[0, 0]))


@pytest.mark.parametrize("count", [3, 6])
def test_it_refuses_an_odd_number_of_ipus(popart, count):
    with pytest.raises(popart.popart_exception, match="power of two"):
        popart.DeviceManager().tryAcquireAvailableDevice(count)


def test_it_refuses_a_pipeline_with_too_few_batches(popart):
    pipeline = {"ipus": 2, "virtualGraphMode": popart.VirtualGraphMode.Manual, "enablePipelining": True}
    session(popart, model(ipus=[0, 1]), batches=2, **pipeline)
    with pytest.raises(popart.popart_exception, match="2 pipeline stages"):
        session(popart, model(ipus=[0, 1]), batches=1, **pipeline)
    with pytest.raises(popart.popart_exception, match="3 pipeline stages"):
        session(popart, model(ipus=[0, 1]), batches=2, loss="loss", **pipeline)


def test_it_refuses_inputs_with_no_axis_for_the_batches(popart):
    with pytest.raises(popart.popart_exception, match="6 elements"):
        run(popart, session(popart, batches=2), X)


def test_it_refuses_a_broadcast_view(popart):
    with pytest.raises(popart.popart_exception, match="contiguous"):
        run(popart, session(popart, batches=2), np.broadcast_to(X, (2, *X.shape)))


def test_it_refuses_float32_for_a_float16_graph(popart):
    with pytest.raises(popart.popart_exception, match="must be float16"):
        run(popart, session(popart, model(dtype=np.float16)), X)


def test_it_writes_no_anchor_under_synthetic_data(popart):
    assert np.isnan(run(popart, session(popart, syntheticDataMode=popart.SyntheticDataMode.Zeros), X))


def test_it_refuses_to_train_before_the_weights_are_sent(popart):
    with pytest.raises(popart.popart_exception, match="weightsFromHost"):
        run(popart, session(popart, loss="loss"), X, upload=False)


def test_it_refuses_a_bare_learning_rate(popart):
    with pytest.raises(TypeError, match="takes a dict"):
        popart.SGD(0.01)


def test_it_refuses_a_list_of_losses(popart):
    with pytest.raises(TypeError, match="name of one tensor"):
        session(popart, loss=["loss"])


def test_it_refuses_debugprefix(popart):
    with pytest.raises(TypeError, match="debugPrefix"):
        popart.Builder(model()).aiGraphcore.nllloss(["y", "labels"], debugPrefix="loss")


def test_it_has_no_graph_report(popart):
    with pytest.raises(AttributeError, match="getGraphReport"):
        session(popart).getGraphReport()


def test_acquiring_raises_and_never_gives_none(popart):
    assert popart.DeviceManager().tryAcquireAvailableDevice(32) is None
    with pytest.raises(popart.popart_exception, match="failed to acquire"):
        popart.DeviceManager().acquireAvailableDevice(32)


def test_it_refuses_a_float_as_an_option(popart):
    with pytest.raises(TypeError, match="str to str"):
        session(popart, convolutionOptions={"availableMemoryProportion": 0.4})


def test_it_refuses_a_word_for_dithering(popart):
    with pytest.raises(popart.popart_exception, match="enableConvDithering"):
        session(popart, convolutionOptions={"enableConvDithering": "true"})
