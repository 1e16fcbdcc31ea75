"""Recurrent layers: the reference by its formulas, and every implementation against the reference."""

import itertools

import numpy as np
import onnx
import pytest
from hypothesis import given, settings

from mlbench.checking.references import graph_outputs, sampling
from mlbench.core import backends
from mlbench.errors import Invalid
from mlbench.graphs.operators import OPERATORS
from mlbench.kinds.registry import kind_of
from mlbench.worker import Settings
from mlbench.worker.recurrence import GATES
from mlbench_onnx.export import export
from tests.backends.test_onnx_export import judge
from tests.harness import check, definition
from tests.operators.local import Local
from tests.operators.strategies import benchmarks

STEPS, BATCH, WIDTH, HIDDEN = 4, 7, 3, 2
SMALL_RNN = {"timesteps": 4, "vocabulary": 9, "input_size": 3, "hidden_size": 4}
SMALL_LSTM = {"timesteps": 3, "input_size": 3, "hidden_size": 4}


def layer(cell, direction="forward", *extras):
    ways, gates = 1 + (direction == "bidirectional"), GATES[cell]
    weights = {"w": (gates, HIDDEN, WIDTH), "r": (gates, HIDDEN, HIDDEN), "b": (2, gates, HIDDEN)}
    inputs = {name: {"shape": (ways, *shape), "range": (-0.9, 0.9)} for name, shape in weights.items()}
    inputs["x"] = (STEPS, BATCH, WIDTH)
    if "h0" in extras:
        inputs["h0"] = (ways, BATCH, HIDDEN)
    if "lengths" in extras:
        inputs["lengths"] = {"shape": (BATCH,), "dtype": "int32"}
    op = "masked_recurrent" if "lengths" in extras else "recurrent"
    return definition(op, inputs, cell=cell, direction=direction)


# Between them they take every path through the plugins.
LAYERS = [
    layer("lstm", "bidirectional", "h0", "lengths"),
    layer("gru", "reverse", "h0", "lengths"),
    layer("rnn", "bidirectional", "lengths"),
    layer("rnn_relu", "bidirectional", "h0"),
    layer("lstm", "reverse"),
]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("cell", GATES)
def test_a_cell_follows_its_documented_formula(cell):
    local = Local(layer(cell, "forward", "h0"), dtype="float64")
    x, (w,), (r,), (b,), (h0,) = (local.arrays[name] for name in ("x", "w", "r", "b", "h0"))
    sequence, final = local.outputs()
    h, c = h0[0], 0
    for t in range(STEPS):
        a, u = w @ x[t, 0] + b[0], r @ h + b[1]
        if cell == "lstm":
            c = sigmoid(a[1] + u[1]) * c + sigmoid(a[0] + u[0]) * np.tanh(a[2] + u[2])
            h = sigmoid(a[3] + u[3]) * np.tanh(c)
        elif cell == "gru":
            z = sigmoid(a[1] + u[1])
            h = (1 - z) * np.tanh(a[2] + sigmoid(a[0] + u[0]) * u[2]) + z * h
        else:
            h = np.tanh(a[0] + u[0]) if cell == "rnn" else np.maximum(a[0] + u[0], 0)
        np.testing.assert_allclose(sequence[t, 0], h, atol=1e-12)
    np.testing.assert_allclose(final[0, 0], h, atol=1e-12)


@settings(max_examples=30)
@given(benchmarks("masked_recurrent"))
def test_each_sequence_is_run_as_if_alone_and_cut_to_its_length(written):
    local = Local(written, dtype="float64")
    arrays, (sequence, final) = local.arrays, local.outputs()
    sequence = sequence.reshape(*sequence.shape[:2], len(final), -1)
    for way, (row, length) in itertools.product(range(len(final)), enumerate(arrays["lengths"].clip(1))):
        order = -1 if way or written.args["direction"] == "reverse" else 1
        taken = [arrays["x"][:length, [row]][::order], *(arrays[name][[way]] for name in "wrb")]
        taken += [arrays["h0"][[way]][:, [row]]] if "h0" in arrays else []
        alone, last = OPERATORS["recurrent"].reference(*taken, cell=written.args["cell"], direction="forward")
        np.testing.assert_allclose(sequence[:length, row, way], alone[::order, 0], atol=1e-12)
        np.testing.assert_allclose(final[way, row], last[0, 0], atol=1e-12)
        assert not sequence[length:, row].any()


def test_the_lengths_of_these_tests_cover_both_ends():
    assert {0, STEPS} < set(Local(LAYERS[0]).arrays["lengths"])


@pytest.mark.parametrize(
    ("backend", "compile", "impl", "mode", "layers"),
    [
        ("numpy", "eager", "unrolled", "infer", LAYERS),
        *(("onnxruntime", "graph", impl, "infer", LAYERS) for impl in ("unrolled", "loop", "fused")),
        *(("openvino", "graph", impl, "infer", LAYERS) for impl in ("unrolled", "fused")),
        *itertools.product(("torch", "paddle"), ["eager"], ("unrolled", "fused"), ["grad"], [LAYERS]),
        ("paddle", "graph", "fused", "grad", LAYERS[2:3]),
        ("paddle", "graph", "loop", "infer", LAYERS[:2]),
        *itertools.product(("tf",), ["graph"], ("unrolled", "loop"), ["grad"], [LAYERS[:2]]),
        ("tf", "graph", "fused", "grad", LAYERS[::4]),
        *itertools.product(("jax",), ["jit"], ("unrolled", "loop"), ["grad"], [LAYERS[1:2]]),
    ],
)
def test_an_implementation_matches_the_reference(backend, compile, impl, mode, layers):
    for written in layers:
        outcome = check(written, backend=backend, compile=compile, rnn_impl=impl, mode=mode)
        assert outcome.status == "ok", (written.args, outcome.reason)
        assert (outcome.verdict.against, outcome.settings["rnn_impl"]) == ("reference", impl)


def planned(written, backend, **chosen):
    chosen = Settings(backend, **{"compile": backends.backend(backend).compile[0], **chosen})
    return kind_of(written), kind_of(written).resolve(written, chosen), chosen


@pytest.mark.parametrize(
    ("backend", "cell", "chosen", "words"),
    [
        ("jax", "lstm", {"rnn_impl": "fused"}, "use rnn_impl=loop or unrolled"),
        ("tf", "gru", {"rnn_impl": "fused"}, "another formula"),
        ("tf", "lstm", {"rnn_impl": "fused", "compile": "jit"}, "XLA"),
        ("tf", "lstm", {"rnn_impl": "loop", "compile": "eager"}, "plain Python loop"),
        ("torch", "lstm", {"rnn_impl": "loop"}, "compile=jit"),
        ("torch", "lstm", {"rnn_impl": "fused", "compile": "jit"}, "splits"),
        ("paddle", "rnn", {"rnn_impl": "loop", "compile": "graph", "mode": "grad"}, "differentiate"),
        ("numpy", "rnn", {"rnn_impl": "loop"}, "use rnn_impl=unrolled"),
    ],
)
def test_what_a_framework_lacks_is_refused_and_never_replaced(backend, cell, chosen, words):
    which, resolved, chosen = planned(layer(cell), backend, **chosen)
    assert words in which.refusal(resolved, chosen, backends.backend(backend))


def test_torchs_scan_is_refused_for_a_bidirectional_gradient_only():
    def refusal(direction, mode):
        which, resolved, chosen = planned(
            layer("gru", direction), "torch", compile="jit", mode=mode, rnn_impl="loop"
        )
        return which.refusal(resolved, chosen, backends.backend("torch"))

    assert "two scans" in refusal("bidirectional", "train")
    assert refusal("bidirectional", "infer") is refusal("forward", "train") is None


def test_rnn_impl_counts_only_where_there_is_a_recurrence():
    for written, expected in ((LAYERS[0], True), (definition("relu", {"x": (2,)}), False)):
        which, resolved, chosen = planned(written, "numpy")
        assert ("rnn_impl" in which.uses(resolved, chosen)) == expected


@pytest.mark.parametrize("written", LAYERS)
def test_opset_11_runs_forwards_and_without_lengths_as_popart_needs(written):
    local = Local(written)
    model = export(local.graph, 11, local.arrays.get).model
    onnx.checker.check_model(model, full_check=True)
    kernels = [node for node in model.graph.node if node.op_type in ("RNN", "LSTM", "GRU")]
    assert {(onnx.helper.get_node_attr_value(n, "direction"), n.input[4]) for n in kernels} == {
        (b"forward", "")
    }
    assert judge(local.graph, local.arrays, model.SerializeToString()) is None


@pytest.mark.parametrize(
    ("written", "key", "words"),
    [
        (definition("rnn", kind="model", rnn_type="bi", hidden_size=5), "args.hidden_size", "even"),
        (definition("rnn", kind="model", cell="lsmt"), "args.cell", "Did you mean 'lstm'?"),
        (layer("gru").model_copy(update={"args": {"cell": "lstm"}}), "inputs", "needs [1, 4, 2, 3]"),
        (layer("gru").model_copy(update={"target": "masked_recurrent"}), "inputs.lengths", "is missing"),
    ],
)
def test_a_bad_definition_names_the_key_and_the_fix(written, key, words):
    with pytest.raises(Invalid) as caught:
        planned(written, "numpy")
    assert caught.value.key == key
    assert words in caught.value.problem


@pytest.mark.parametrize(
    ("backend", "mode", "impl"),
    [
        ("torch", "train", "fused"),
        ("paddle", "train", "fused"),
        ("jax", "eval", "loop"),
        ("tf", "infer", "loop"),
        ("onnxruntime", "eval", "fused"),
        ("openvino", "eval", "fused"),
        ("numpy", "infer", "unrolled"),
    ],
)
def test_the_models_run_on_a_backends_best_implementation(backend, mode, impl):
    for model, args in (("lstm", SMALL_LSTM), ("rnn", {**SMALL_RNN, "rnn_type": "bi", "cell": "gru"})):
        outcome = check(definition(model, kind="model", **args), backend=backend, mode=mode, batch_size=3)
        assert outcome.status == "ok", outcome.reason
        assert (outcome.verdict.against, outcome.settings["rnn_impl"]) == ("reference", impl)
        assert not any("embedding" in name for name in outcome.evidence)


def test_the_full_size_rnn_has_the_stated_sizes_and_is_within_the_references_reach():
    which, resolved, chosen = planned(definition("rnn", kind="model", rnn_type="bi", cell="lstm"), "numpy")
    graph = which.graph(resolved, chosen, "float32")
    assert {tensor.name: tensor.shape for tensor in graph.inputs} == {
        "tokens": (100, 128),
        "lengths": (128,),
        "embedding": (1000, 512),
        "layer/w": (2, 4, 512, 512),
        "layer/r": (2, 4, 512, 512),
        "layer/b": (2, 2, 4, 512),
    }
    assert OPERATORS["masked_recurrent"].flops(graph.nodes[1]) == 2 * 100 * 128 * 2 * (2 * 4 * 512 * 512)
    lengths = next(array for name, array in which.arrays(resolved, chosen) if name == "lengths")
    assert 33 <= lengths.min() < 40 < 90 < lengths.max() < 100
    assert sampling.choose(graph, graph_outputs.OUTPUT_BUDGET, seed=0).cost < graph_outputs.MOST_AT_ONCE
