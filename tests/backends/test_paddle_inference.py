"""`compile=jit` on the CPU, and Paddle's device time."""

import ctypes
import types
from unittest import mock

import numpy as np
import pytest

from mlbench.worker.outcomes import Unsupported
from tests.backends.inside import copies, inside, program, start
from tests.harness import check, definition
from tests.operators.local import chain

CONV = definition("conv2d", {"x": (2, 4, 6, 6), "w": (3, 4, 2, 2)}, padding="same")
IMAGE, FILTER = (2, 4, 5, 5), (4, 4, 3, 3)


@pytest.mark.parametrize(
    ("compile", "weights", "note"),
    [
        ("eager", "constant", "faster with compile=jit"),
        ("graph", "constant", "faster with compile=jit"),
        ("jit", "inputs", "rearranges them on every call"),
        ("jit", "constant", None),
    ],
)
@pytest.mark.parametrize("batches", [1, 2])
def test_a_convolution_says_what_holds_it_back(compile, weights, note, batches):
    outcome = check(CONV, "paddle", compile=compile, weights=weights, batches_per_step=batches)
    assert outcome.status == "ok", outcome.reason
    assert [note in each for each in outcome.inspection.notes] == ([True] if note else [])
    assert outcome.settings["threads"] == outcome.job.settings.threads


@pytest.mark.parametrize(
    ("kind", "name", "compile", "note"),
    [
        ("factory", "layer", "eager", "faster with compile=jit"),
        ("function", "padded", "jit", "without oneDNN"),
    ],
)
def test_a_users_code_says_so_too(kind, name, compile, note, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import paddle\n"
        "def layer():\n    return paddle.nn.Conv2D(4, 4, 3)\n"
        "def padded(x):\n    return paddle.nn.functional.pad(x, [0, 0, 0, 0, 1, 1, 1, 1])\n"
    )
    written = definition({"paddle": f"{tmp_path}/mine.py:{name}"}, {"x": IMAGE}, kind)
    outcome = check(written, "paddle", compile=compile)
    # The harness reuses workers, so there may also be a note on files that an earlier test imported.
    notes = [each for each in outcome.inspection.notes if not each.startswith("the archive lacks")]
    assert [note in each for each in notes] == [True], (outcome.reason, notes)


@pytest.mark.parametrize(
    ("shape", "nodes", "on_onednn"),
    [
        ((3, 2, 4), [("tanh", "x", "y")], False),
        ((3, 2, 4, 5), [("relu", "x", "y")], False),
        (IMAGE, [("relu", "x", "y"), ("conv2d", "y w", "z")], False),
        ((2, 4, 3, 3), [("elementwise_add", "x c", "y"), ("relu", "y", "z")], False),
        ((4,), [("conv2d", "c w x", "y"), ("relu", "y", "z")], False),
        (FILTER, [("relu", "c", "y"), ("conv2d", "y x", "z")], True),
    ],
)
def test_a_tensor_beside_a_channels_last_image_keeps_its_axes(shape, nodes, on_onednn):
    written = chain({"image": IMAGE, "w": FILTER, "x": shape}, ("conv2d", "image w", "c"), *nodes)
    outcome = check(written, "paddle", fresh=True, compile="jit", layout="nhwc", weights="constant")
    assert outcome.status == "ok", outcome.reason
    assert (not outcome.inspection.notes) == on_onednn


def test_dropout_stays_on():
    outcome = check(definition("dropout", {"x": (3, 500)}, rate=0.2), "paddle", compile="jit")
    assert outcome.status == "ok", outcome.reason


@inside("paddle")
def test_the_engine_is_timed_bare_and_its_outputs_are_copies():
    made = program("paddle", copies(), compile="jit")
    assert type(made.call.__self__).__name__ == "PaddleInferPredictor"
    ((x,),) = made.args
    assert not [index for index, output in enumerate(made.call([x])) if output.data_ptr() == x.data_ptr()]


@pytest.mark.parametrize("held", [False, True])
@inside("paddle")
def test_convolutions_run_on_onednn_with_the_threads_asked_for(held):
    import paddle

    from mlbench_paddle import inference, runtime

    x, w, seen = paddle.randn(IMAGE), paddle.randn(FILTER), []
    args, conv = ([x] if held else [x, w]), paddle.nn.functional.conv2d
    engine = inference.compiled(lambda x, fed=w: conv(x, fed), args, 3, start("paddle").job.folder)
    engine.run.__self__.register_output_hook(
        lambda op, _, out: seen.append((op, out.layout, runtime._threads()))
    )
    engine.run(args)
    assert {(layout, threads) for op, layout, threads in seen if "conv" in op} == {("ONEDNN", 3)}, seen
    assert engine.threads == 3


@inside("paddle")
def test_what_the_engine_gets_wrong_by_default_follows_eager_on_new_values():
    import paddle
    from paddle.nn import functional as f

    w, matrix, zeros, ones = paddle.randn(FILTER), paddle.randn([5, 3]), paddle.zeros([4]), paddle.ones([4])
    scale, bias = ones * 2, ones * 3
    hooked = paddle.nn.Linear(5, 3)
    hooked.register_forward_post_hook(lambda _, __, y: y * 2)

    def whole(x):
        return (x * 9).astype("int32")

    programs = {
        "filter": (lambda x, w: f.relu(f.conv2d(x, w)), IMAGE, FILTER),
        "transposed": (lambda x, w: f.conv2d_transpose(x, w), IMAGE, FILTER),
        "matrix": (lambda x, m: f.linear(x, m, bias), (2, 5), (5, 4)),
        "row": (lambda x, row: paddle.matmul(x, matrix) + row, (1, 5), (1, 3)),
        "statistics": (lambda x: f.batch_norm(f.conv2d(x, w), zeros, ones, scale, bias, True), IMAGE),
        "pad": (lambda x: f.pad(x, [0, 0, 0, 0, 1, 1, 1, 1]), IMAGE),
        "pooling": (lambda x, w: f.max_pool2d(f.conv2d(x, w), 3, 2, 1), IMAGE, FILTER),
        "resizing": (lambda x: f.interpolate(x, scale_factor=2), IMAGE),
        "channels last": (lambda x: f.softmax(f.conv2d(x, w, data_format="NHWC")), (2, 6, 5, 4)),
        "axes": (lambda x: f.layer_norm(x, [5, 5]), IMAGE),
        "integers": (lambda x, y: (whole(x) + whole(y)) * 3, (8,), (8,)),
        "shift, and an unused input": (lambda x, _: x + 1, (8,), (8,)),
        "hook": (hooked, (2, 5)),
    }
    for name, (function, *shapes) in programs.items():
        compiled = start("paddle", compile="jit").forward(function)
        for _ in range(2):
            args = [paddle.randn(shape) for shape in shapes]
            (found,) = compiled(*args)
            np.testing.assert_allclose(found.numpy(), function(*args).numpy(), atol=1e-4, err_msg=name)


@inside("paddle")
def test_code_that_cannot_be_exported_is_told_from_code_that_is_wrong():
    import paddle

    runtime, x = start("paddle", compile="jit"), paddle.ones([2])
    with pytest.raises(Unsupported, match="cannot be exported"):
        runtime.forward(lambda x: paddle.to_tensor(np.sort(x.numpy())))(x)
    with pytest.raises(AttributeError, match="no_such_method"):
        runtime.forward(lambda x: x.no_such_method())(x)


@pytest.mark.parametrize(("overtaken", "seconds"), [(False, 0.004), (True, None)])
@inside("paddle")
def test_device_time_is_of_work_that_was_queued_while_the_stream_waited(overtaken, seconds):
    runtime, order = start("paddle"), []
    runtime.cuda = True

    def event(enable_timing):
        return types.SimpleNamespace(
            record=lambda: order.append("record"),
            query=lambda: order.append("query") or overtaken,
            synchronize=lambda: order.append("wait"),
            elapsed_time=lambda end: 4.0,
        )

    stream = types.SimpleNamespace(stream_base=types.SimpleNamespace(cuda_stream=1 << 40))
    driver = types.SimpleNamespace(usleep=None, cuLaunchHostFunc=lambda on, *_: order.append(on.value))
    with (
        mock.patch.multiple("paddle.device", Event=event, current_stream=lambda: stream),
        mock.patch.object(ctypes, "CDLL", lambda _: driver),
    ):
        assert runtime.device_seconds(lambda: order.append("work")) == seconds
    assert order == [1 << 40, "record", "work", "record", "query", "wait"]
