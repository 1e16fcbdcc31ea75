import os
import sys

import numpy as np
import pytest

from mlbench.worker.outcomes import OutOfMemory, Unavailable, Unsupported
from mlbench.worker.process.session import prepare
from tests.backends.inside import SHAPE, VIEWS, beside, copies, inside, program, single, start, views
from tests.harness import check, definition

MATMUL = definition("matmul", {"x": (2, 3), "y": (3, 2)})
CONV = definition("conv2d", {"x": (2, 4, 6, 6), "w": (3, 4, 2, 2)}, padding="same")
CONV_ARGS = {"stride": (1, 1), "dilation": (1, 1), "padding": ((0, 1), (0, 1)), "groups": 1}


def memory(tensor):
    return tensor.untyped_storage().data_ptr()


def test_settings_are_read_back():
    outcome = check(MATMUL, "torch", threads=1)
    assert outcome.status == "ok", outcome.reason
    wanted = {"threads": 1, "device": "cpu", "tf32": False, "compile": "eager", "onednn": True}
    assert wanted.items() <= outcome.settings.items()
    assert check(MATMUL, "torch").settings["threads"] == len(os.sched_getaffinity(0))


def test_onednn_can_be_turned_off():
    outcome = check(CONV, "torch", onednn=False)
    assert (outcome.status, outcome.settings["onednn"]) == ("ok", False)


@pytest.mark.parametrize(
    ("settings", "status", "word"),
    [
        ({"device": "cuda:99"}, "unavailable", "CUDA"),
        ({"tf32": True}, "unsupported", "TF32"),
        ({"compile": "graph"}, "unsupported", "compile=eager or jit"),
    ],
)
def test_what_cannot_be_applied_is_refused(settings, status, word):
    outcome = check(MATMUL, "torch", **settings)
    assert outcome.status == status
    assert word in outcome.reason


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_dtypes(dtype):
    outcome = check(MATMUL, "torch", dtype=dtype, mode="grad")
    assert outcome.status == "ok", outcome.reason


@pytest.mark.parametrize(("asked", "used"), [("native", "nhwc"), ("nhwc", "nhwc"), ("nchw", "nchw")])
def test_layouts_compute_the_same(asked, used):
    outcome = check(CONV, "torch", layout=asked, mode="grad")
    assert (outcome.status, outcome.settings["layout"]) == ("ok", used)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@inside("torch")
def test_layout_is_the_order_in_memory(layout):
    graph = single("conv2d", CONV_ARGS, [(2, 4, 6, 6), (3, 4, 2, 2)], [(2, 3, 6, 6)])
    made = program("torch", graph, layout=layout, mode="grad")
    output, gradients = made.call(*made.args)
    for tensor in (*made.args, output, *gradients):
        assert (tensor.stride(1) == 1) == (layout == "nhwc")


@inside("torch")
def test_the_table_has_every_operator():
    from mlbench.graphs.operators import OPERATORS

    assert set(start("torch").operators) == set(OPERATORS)


@inside("torch")
def test_a_matmul_is_timed_bare_and_imports_nothing():
    import torch

    graph = single("matmul", {"transpose_x": False, "transpose_y": False}, [(2, 2), (2, 2)], [(2, 2)])
    start_up = set(sys.modules)
    made = program("torch", graph)
    assert made.call is torch.matmul
    assert made.call(*made.args).is_inference()
    # The same process can go on to record gradients.
    made = program("torch", graph, mode="grad")
    assert len(made.call(*made.args)[1]) == 2
    assert not [name for name in set(sys.modules) - start_up if name.startswith(("torch", "sympy"))]


def assert_copies(made):
    (x,) = made.args
    first = made.call(x)
    assert all(memory(output) != memory(x) and output.is_contiguous() for output in first)
    # Nothing was folded into a constant.
    for before, after in zip(first, made.call(2 * x), strict=True):
        assert np.array_equal(2 * before.numpy(), after.numpy())


@inside("torch")
def test_outputs_are_copies_unless_views_are_asked_for():
    assert_copies(program("torch", copies()))
    made = program("torch", views(), view=True)
    assert {memory(output) for output in made.call(*made.args)} == {memory(made.args[0])}


@inside("torch")
def test_gradients_are_dense_unless_views_are_asked_for():
    summed = ("reduce_sum", {"axis": (0, 1), "keepdims": False}, [(4, 1)])
    for call in (summed, ("reshape", *VIEWS["reshape"]), ("transpose", *VIEWS["transpose"])):
        for view in (False, True):
            made = program("torch", beside([call], [SHAPE], copy=not view), mode="grad", view=view)
            for _ in range(2):
                (gradient,) = made.call(*made.args)[1]
                assert (memory(gradient) == memory(made.args[1])) == view


@inside("torch", compile="jit")
def test_jit_copies_caches_in_the_job_and_leaves_no_process():
    import psutil
    from torch._dynamo.utils import counters

    runtime = start("torch", copies(), compile="jit")
    assert_copies(prepare(runtime))
    assert counters["stats"]["unique_graphs"] == 1
    assert runtime.read_back()["compile"] == "jit"
    assert os.listdir(os.path.join(runtime.job.folder, "inductor", "fxgraph"))
    assert not psutil.Process().children()


@inside("torch", compile="jit")
def test_jit_never_stays_eager():
    import torch

    runtime = start("torch", compile="jit")
    runtime.forward(lambda x: torch.compiler.disable(torch.relu)(x))(torch.ones(2))
    with pytest.raises(Unsupported, match="nothing to compile"):
        runtime.read_back()
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    with pytest.raises(Unsupported, match="TORCHDYNAMO_DISABLE"):
        start("torch", compile="jit")


@inside("torch", compile="jit")
def test_jit_without_a_compiler():
    import torch

    torch._inductor.config.cpp.vec_isa_ok = None  # as for users; conftest.py sets it
    torch._inductor.config.cpp.cxx = ("no-such-compiler",)
    with pytest.raises(Unavailable, match="install g"):
        start("torch", compile="jit")


@inside("torch")
def test_gradients_of_a_nested_result():
    runtime = start("torch")
    x, unused, seed = (runtime.put(np.full(2, value), "float32") for value in (3, 4, 5))

    def function(x, unused):
        return {"b": [x * x, x.argmax()], "a": x.new_ones(2)}

    _, gradients = runtime.backward(function, [x, unused], [0, 1], [0, 1])(x, unused, seed, seed)
    assert [runtime.get(gradient).tolist() for gradient in gradients] == [[30, 30], [0, 0]]


@inside("torch")
def test_only_known_errors_are_explained():
    import torch

    def explained(fail):
        with pytest.raises(RuntimeError) as caught:
            fail()
        return start("torch").explain(caught.value)

    missing = explained(lambda: torch.linalg.det(torch.ones(2, 2, dtype=torch.float16)).item())
    assert isinstance(missing, Unsupported)
    assert "Half" in str(missing)
    assert isinstance(explained(lambda: torch.empty(2**60)), OutOfMemory)
    assert explained(lambda: torch.ones(2) @ torch.ones(3)) is None
