"""What the operators' property tests cannot see: settings, copies, and work that is optimised away."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from mlbench.graphs.builder import Builder
from mlbench.worker import Job, Settings, Unavailable, Unsupported, values
from mlbench.worker.process.session import prepare
from mlbench_onnxruntime import backend, fallback, runtime, staging
from tests.harness import check, definition
from tests.operators import local

SQUARES = {"x": (4, 4), "y": (4, 4)}
IMAGES = {"x": (1, 2, 5, 5), "w": (3, 2, 3, 3)}


def staged(folder, graph=None, **settings):
    arrays = {}
    for number, tensor in enumerate(graph.inputs if graph else ()):
        arrays[tensor.name] = str(folder / f"{number}.npy")
        np.save(arrays[tensor.name], values.draw(0, tensor.name, tensor.shape, tensor.dtype))
    chosen = Settings("onnxruntime", compile="graph", threads=1, **settings)
    job = Job("graph", chosen, str(folder), graph, arrays=arrays)
    backend.stage(job)
    return job


def chain(*steps):
    builder = Builder("float32")
    x = builder.input("x", (16, 16))
    for op, args in steps:
        x = builder.apply(op, x, **args)
    return builder.finish()


def output(program):
    return program.evidence(program.call(*program.args))["out.0"]


def nodes_that_run(job, monkeypatch):
    """The operators of the timed session, after optimisation."""
    path, options = f"{job.folder}/optimised.onnx", onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = path, 3
    monkeypatch.setattr(onnxruntime, "SessionOptions", lambda: options)
    prepare(backend.start(job))
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("threads", [1, 2])
def test_settings_are_read_back_from_the_session(threads):
    outcome = check(definition("conv2d", IMAGES), "onnxruntime", threads=threads)
    expected = {"threads": threads, "device": "cpu", "tf32": False, "compile": "graph", "layout": "nchw"}
    assert (outcome.status, outcome.settings) == ("ok", expected)
    assert outcome.details["providers"] == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("written", "settings", "reason"),
    [
        (definition("matmul", SQUARES), {"dtype": "float16"}, "in float32 between casts"),
        (definition("matmul", SQUARES), {"dtype": "bfloat16"}, "no MatMul kernel for bfloat16"),
        (definition("conv2d", IMAGES), {"dtype": "float64"}, "no Conv kernel for float64"),
        (definition("conv2d", IMAGES), {"dtype": "bfloat16"}, "Conv"),
        (definition("conv2d", IMAGES), {"layout": "nhwc"}, "use layout=nchw"),
        (definition("matmul", SQUARES), {"tf32": True}, "use tf32=false"),
        (definition("matmul", SQUARES), {"mode": "grad"}, "no mode=grad"),
        (definition("transpose", {"x": (2, 3)}, perm=[1, 0]), {"view": True}, "use view=false"),
    ],
)
def test_what_it_cannot_do_is_unsupported(written, settings, reason):
    outcome = check(written, "onnxruntime", **settings)
    assert outcome.status == "unsupported"
    assert reason in outcome.reason


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_dtype_runs_where_it_has_a_kernel(dtype):
    written = definition("layer_norm", {"x": (3, 8), "scale": (8,), "bias": (8,)})
    assert check(written, "onnxruntime", dtype=dtype).status == "ok"


@pytest.mark.parametrize("op", ["batch_norm", "layer_norm"])
def test_epsilon_is_not_rounded_to_float32_in_float64(op):
    written = definition(op, {"x": (3, 8), "scale": (8,), "bias": (8,)}, epsilon=0.1)
    assert check(written, "onnxruntime", dtype="float64").status == "ok"


def test_cuda_never_runs_on_the_cpu(tmp_path, monkeypatch):
    job = staged(tmp_path, chain(("relu", {})), device="cuda")
    with pytest.raises(Unavailable, match="onnxruntime-gpu"):
        backend.start(job)
    # A GPU build on a machine without a GPU lists the provider all the same.
    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: [runtime.CUDA, "CPUExecutionProvider"]
    )
    with pytest.raises(Unavailable, match="cannot use cuda"):
        backend.start(job)


def profiled(folder, body):
    """The real profiler's word on each node of a model, which takes x [n, 64] and gives y."""
    text = f'<ir_version: 9, opset_import: ["": 20]> g (float[n, 64] x) => (float[a, b] y) {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "m.onnx")
    started = backend.start(staged(folder))
    feed = {"x": started.put(np.ones((4, 64)), "float32")}
    return started._kernels(str(folder / "m.onnx"), started._options(), feed)


def test_only_shapes_may_be_worked_out_on_the_cpu(tmp_path):
    ran = profiled(
        tmp_path,
        """s = Shape(x)  two = Constant<value_ints = [2, 1]>()  t = Mul(s, two)  both = Concat<axis = 0>(x, x)
        r = Reshape(both, t)  m = ReduceMax(r)  e = Erf(m)  y = Add(r, e)""",
    )

    def with_on_cpu(*ops):
        """There is no GPU here, so the other nodes are relabelled."""
        return fallback.caveats([k if k["op_name"] in ops else k | {"provider": runtime.CUDA} for k in ran])

    assert with_on_cpu() == {}
    assert "(Mul, Shape)" in with_on_cpu("Shape", "Mul")["shapes_on_cpu"]
    # A large input and output, a large input alone, and a small tensor that is no shape.
    for work in ("Concat", "ReduceMax", "Erf"):
        with pytest.raises(Unsupported, match=f"would run {work} on the CPU"):
            with_on_cpu("Mul", work)
    with pytest.raises(Unsupported, match="would run Mul on the CPU"):
        fallback.caveats([kernel for kernel in ran if kernel["op_name"] == "Mul"])


@pytest.mark.parametrize(("cell", "gates"), [("lstm", 4), ("gru", 3)])
@pytest.mark.parametrize("weights", ["inputs", "constant"])
def test_gates_are_not_reordered_in_the_timed_call(cell, gates, weights, tmp_path, monkeypatch):
    shapes = {"x": (3, 2, 4), "w": (2, gates, 5, 4), "r": (2, gates, 5, 5), "b": (2, 2, gates, 5)}
    written = definition("recurrent", shapes, cell=cell, direction="bidirectional")
    outcome = check(written, "onnxruntime", weights=weights)
    assert outcome.status == "ok", outcome.reason
    nodes = nodes_that_run(staged(tmp_path, outcome.job.graph), monkeypatch)
    assert cell.upper() in nodes
    assert "Gather" not in nodes


def test_weights_that_another_node_takes_keep_their_order():
    shapes = {"x": (3, 2, 4), "w": (1, 4, 5, 4), "r": (1, 4, 5, 5), "b": (1, 2, 4, 5)}
    written = local.chain(shapes, ("recurrent", "x w r b", "y h", {"cell": "lstm"}), ("relu", "w", "z"))
    outcome = check(written, "onnxruntime")
    assert (outcome.status, set(staging.reordered(outcome.job.graph))) == ("ok", {"r", "b"})


def test_other_errors_are_not_explained_away(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"no model")
    with pytest.raises(Exception, match="INVALID_PROTOBUF") as raised:
        backend.start(staged(tmp_path)).session(chain(("relu", {})))
    assert backend.start(staged(tmp_path)).explain(raised.value) is None


def test_without_onnx_it_is_unavailable(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "mlbench_onnx.export", raising=False)
    with pytest.raises(Unavailable, match="pip install onnx"):
        staged(tmp_path, chain(("relu", {})))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64", "int32", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (3, 2)])
def test_a_tensor_comes_back_as_it_was_put(tmp_path, dtype, shape):
    started, array = backend.start(staged(tmp_path)), values.draw(0, "x", shape, dtype).T
    tensor = started.put(array, dtype)
    assert started.dtype(tensor) == dtype
    assert tensor.data_ptr() != array.ctypes.data
    np.testing.assert_array_equal(started.get(tensor), array, strict=True)


@pytest.mark.parametrize(
    "step", [("assign", {}), ("reshape", {"shape": [256]}), ("squeeze", {}), ("cast", {"to": "float32"})]
)
def test_an_output_is_written_anew_by_each_call(tmp_path, step):
    job = staged(tmp_path, chain(step))
    program = prepare(backend.start(job))
    output(program)
    # If the output shared the input's memory, this would spoil the input.
    (bound,) = program.args[0].get_outputs()
    bound.update_inplace(np.zeros(bound.shape(), np.float32))
    np.testing.assert_array_equal(output(program).ravel(), job.array("x").ravel())


def test_assign_and_dropout_stay_inside_a_graph(tmp_path, monkeypatch):
    job = staged(tmp_path, chain(("abs", {}), ("assign", {}), ("dropout", {"rate": 0.5}), ("tanh", {})))
    program = prepare(backend.start(job))
    first, second = output(program) == 0, output(program) == 0
    assert 0.3 < first.mean() < 0.7
    assert (first != second).any()
    assert nodes_that_run(job, monkeypatch) == ["Abs", "Concat", "Dropout", "Tanh"]


def test_work_on_weights_alone_is_not_folded(tmp_path, monkeypatch):
    builder = Builder("float32")
    w = builder.apply("tanh", builder.weight("w", (4, 4)))
    builder.apply("fc", builder.input("x", (2, 4)), w, builder.weight("b", (4,)))
    graph = builder.finish()
    assert staging.initializers(graph) == ("b",)
    with pytest.raises(Unsupported, match="use cache=warm"):
        prepare(backend.start(staged(tmp_path, graph, cache="cold")))
    assert nodes_that_run(staged(tmp_path, graph), monkeypatch) == ["Tanh", "Gemm"]


@pytest.mark.parametrize("pooling", ["max", "avg"])
def test_zero_padding_is_not_fused_into_a_pool_that_would_skip_it(pooling):
    nodes = [
        {"op": "pad", "in": "x", "out": "h", "args": {"axes": [2, 3], "before": [1, 1], "after": [1, 1]}},
        {"op": "pool2d", "in": "h", "out": "y", "args": {"type": pooling, "kernel": 2}},
    ]
    assert check(definition(nodes, {"x": (1, 16, 4, 4)}, kind="graph"), "onnxruntime").status == "ok"


def test_the_timed_call_is_the_sessions_own_and_fresh_arguments_are_new_memory(tmp_path):
    program = prepare(backend.start(staged(tmp_path, chain(("tanh", {})))))
    assert program.call.__func__ is onnxruntime.InferenceSession.run_with_iobinding
    assert program.compile_seconds > 0
    expected, fresh = output(program), program.fresh_args()
    program.call(*fresh)
    (old,), (new,) = program.args[0].get_outputs(), fresh[0].get_outputs()
    assert old.data_ptr() != new.data_ptr()
    np.testing.assert_array_equal(new.numpy(), expected)


def test_a_sweep_leaves_its_telemetry_off(user, monkeypatch):
    """With it on, ONNX Runtime writes a device id and a queue of events under the user's cache folder."""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    (home := user.folder / "home").mkdir()
    user.variables |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    assert user.sweeps("+experiment=tiny", "backend=onnxruntime", "measure=quick")[0]["status"] == "ok"
    assert list(home.rglob("*onnxruntime*")) == []
