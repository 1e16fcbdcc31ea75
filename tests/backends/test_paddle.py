import os
import sys

import numpy as np
import pytest

from mlbench.core import backends
from mlbench.worker import Job, Settings
from mlbench.worker.outcomes import OutOfMemory, Unsupported
from tests.backends.inside import copies, inside, program, single, start, views
from tests.harness import check, definition

MATMUL = definition("matmul", {"x": (2, 3), "y": (3, 2)})
CONV = definition("conv2d", {"x": (2, 4, 6, 6), "w": (3, 4, 2, 2)}, padding="same")


def test_settings_are_read_back():
    outcome = check(MATMUL, "paddle", threads=1)
    assert outcome.status == "ok", outcome.reason
    assert {
        "threads": 1,
        "device": "cpu",
        "tf32": False,
        "compile": "eager",
    }.items() <= outcome.settings.items()
    assert check(MATMUL, "paddle").settings["threads"] == len(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("settings", "status", "word"),
    [
        ({"device": "cuda:99"}, "unavailable", "CUDA"),
        ({"tf32": True}, "unsupported", "TF32"),
        ({"onednn": True}, "unsupported", "onednn"),
        ({"compile": "jit", "mode": "grad"}, "unsupported", "needs CINN"),
        ({"compile": "jit", "dtype": "bfloat16"}, "unsupported", "mixed precision"),
        ({"dtype": "float16"}, "unsupported", "float16 kernel for matmul"),
        ({"dtype": "bfloat16"}, "unsupported", "bfloat16 kernel for matmul"),
        ({"dtype": "float16", "compile": "graph"}, "unsupported", "float16 kernel for matmul"),
        ({"dtype": "float16", "compile": "jit"}, "unsupported", "float16 kernel for matmul"),
    ],
)
def test_what_cannot_be_applied_is_refused(settings, status, word):
    outcome = check(MATMUL, "paddle", **settings)
    assert outcome.status == status
    assert word in outcome.reason


def test_a_gpu_build_is_imported_after_the_fork():
    assert backends.backend("paddle").preload(Job("graph", Settings("paddle", device="cuda"), "")) == ()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_dtypes_travel_intact(dtype):
    outcome = check(definition("transpose", {"x": (2, 3)}, perm=[1, 0]), "paddle", dtype=dtype)
    assert outcome.status == "ok", outcome.reason


@pytest.mark.parametrize("compile", ["eager", "graph"])
@pytest.mark.parametrize(("asked", "used"), [("native", "nchw"), ("nhwc", "nhwc"), ("nchw", "nchw")])
def test_layouts_compute_the_same(asked, used, compile):
    outcome = check(CONV, "paddle", layout=asked, mode="grad", compile=compile)
    assert (outcome.status, outcome.settings["layout"]) == ("ok", used)


@inside("paddle")
def test_the_table_has_every_operator():
    from mlbench.graphs.operators import OPERATORS

    assert set(start("paddle").operators) == set(OPERATORS)


@inside("paddle")
def test_a_matmul_is_timed_bare_and_imports_nothing():
    import paddle

    graph = single("matmul", {"transpose_x": False, "transpose_y": False}, [(2, 2), (2, 2)], [(2, 2)])
    start_up = set(sys.modules)
    assert program("paddle", graph).call is paddle.matmul
    assert not paddle.is_grad_enabled()
    # The same process can go on to record gradients.
    made = program("paddle", graph, mode="grad")
    assert all(gradient.numpy().all() for gradient in made.call(*made.args)[1])
    assert not [name for name in set(sys.modules) - start_up if name.startswith("paddle")]


@pytest.mark.parametrize("compile", ["eager", "graph"])
@inside("paddle")
def test_outputs_are_copies(compile):
    made = program("paddle", copies(), compile=compile)
    (x,) = made.args
    first = made.call(x)
    assert all(not output._is_shared_buffer_with(x) and output.is_contiguous() for output in first)
    # Nothing was folded into a constant.
    for before, after in zip(first, made.call(2 * x), strict=True):
        assert np.array_equal(2 * before.numpy(), after.numpy())


@inside("paddle")
def test_views_are_views_or_refused():
    made = program("paddle", views(), view=True)
    assert all(output._is_shared_buffer_with(made.args[0]) for output in made.call(*made.args))
    with pytest.raises(Unsupported, match="always copies"):
        program("paddle", views(), view=True, compile="graph")


@inside("paddle")
def test_graph_mode_takes_any_callable_and_traces_it_once():
    import paddle

    runtime, traces = start("paddle", compile="graph"), []

    def noting(*inputs):
        traces.append(paddle.in_dynamic_mode())
        return inputs[0] + 1

    x, layer = runtime.put(np.ones((2, 2)), "float32"), paddle.nn.Linear(2, 2)
    for function, wanted in ((noting, x + 1), (lambda x: x * 3, x * 3), (layer, layer(x))):
        compiled = runtime.forward(function)
        assert np.allclose(compiled(x).numpy(), wanted.numpy())
        assert np.allclose(compiled(x).numpy(), wanted.numpy())
    assert traces == [False]


@inside("paddle")
def test_gradients_of_a_nested_result():
    import paddle

    runtime = start("paddle")
    x, unused, seed = (runtime.put(np.full(2, value), "float32") for value in (3, 4, 5))

    def function(x, unused):
        return {"b": [x * x, x.argmax()], "a": paddle.ones([2])}

    _, gradients = runtime.backward(function, [x, unused], [0, 1], [0, 1])(x, unused, seed, seed)
    assert [runtime.get(gradient).tolist() for gradient in gradients] == [[30, 30], [0, 0]]


@inside("paddle")
def test_a_recurrent_layer_can_be_restored_and_differentiated_with_its_dropout_off():
    import paddle

    from mlbench_paddle.modules import Adapter

    layer, x = paddle.nn.LSTM(2, 3), paddle.ones([1, 4, 2])
    adapter = Adapter(start("paddle", mode="train"), layer)
    adapter.snapshot()()
    adapter.train(False)
    layer(x)[0].sum().backward()
    assert layer.weight_ih_l0.grad.numpy().any()


@inside("paddle")
def test_only_known_errors_are_explained():
    import paddle

    runtime = start("paddle")
    with pytest.raises(MemoryError) as caught:
        paddle.empty([2**58])
    assert isinstance(runtime.explain(caught.value), OutOfMemory)
    with pytest.raises(ValueError, match="InvalidArgument") as caught:
        paddle.matmul(paddle.ones([2]), paddle.ones([3]))
    assert runtime.explain(caught.value) is None


@pytest.mark.parametrize(
    ("written", "dtype"),
    [
        (definition("dropout", {"x": (3, 500)}, rate=0.2), "float64"),
        (definition("layer_norm", {"x": (2, 5), "scale": (2, 5), "bias": (2, 5)}), "float32"),
    ],
)
def test_the_limits_of_kernels_are_worked_around(written, dtype):
    outcome = check(written, "paddle", dtype=dtype, mode="grad")
    assert outcome.status == "ok", outcome.reason
