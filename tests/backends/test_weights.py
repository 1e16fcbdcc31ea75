"""`weights=constant`: which inputs it fixes, what each compiler makes of them, and the later checks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlbench.checking import harder
from mlbench.engine.draws import AFTER, Draws
from mlbench.graphs import constants
from mlbench.graphs.builder import Builder
from mlbench.settings import Measure
from tests import harness
from tests.backends.inside import inside, program
from tests.harness import check, definition
from tests.operators.local import chain

FC = {"x": (2, 16), "w": (16, 32), "b": (32,)}
LSTM = {"x": (3, 2, 4), "w": (1, 4, 5, 4), "r": (1, 4, 5, 5), "b": (1, 2, 4, 5), "h0": (1, 2, 5)}
SQUARES = dict.fromkeys("xyz", (4, 4))
CONSTANT = {"weights": "constant"}


def fixed(written, **chosen):
    outcome = check(written, "onnxruntime", **CONSTANT, **chosen)
    assert outcome.status == "ok", outcome.reason
    return outcome.job.graph.constants


@pytest.mark.parametrize(
    ("written", "names"),
    [
        (definition("fc", FC), "w b"),
        (definition("recurrent", LSTM, cell="lstm"), "w r b"),
        (definition("embedding", {"table": (5, 3), "index": (4,)}), "table"),
        (definition("rms_norm", {"x": (2, 4), "scale": (4,)}), "scale"),
        (chain(SQUARES, ("matmul", "x y", "a"), ("matmul", "a z", "b")), "y z"),
        # Were y fixed too, the second product would be computed as the model loads.
        (chain(SQUARES, ("matmul", "x y", "a"), ("matmul", "y z", "b")), "z"),
    ],
)
def test_the_inputs_that_only_serve_as_weights_are_fixed(written, names):
    assert fixed(written) == tuple(names.split())


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.data(), st.booleans())
def test_no_node_can_be_computed_from_constants_alone(data, is_model):
    builder = Builder("float32")
    tensors = []

    def operand():
        if tensors and data.draw(st.booleans()):
            return data.draw(st.sampled_from(tensors))
        make = builder.weight if is_model and data.draw(st.booleans()) else builder.input
        tensors.append(make(f"t{len(tensors)}", (2, 2)))
        return tensors[-1]

    for op in data.draw(st.lists(st.sampled_from(["matmul", "rms_norm", "elementwise_add"]), min_size=1)):
        tensors.append(builder.apply(op, operand(), operand()))
    graph = builder.finish()
    held = set(constants.weights(graph, "infer"))
    assert all({tensor.name for tensor in node.inputs} - held for node in graph.nodes)


@pytest.mark.parametrize(
    ("written", "mode", "cases"),
    [
        (definition("fc", FC), "eval", 2),
        (definition("fc", FC), "grad", 1),
        (definition("fc", FC), "train", 1),
        (definition("relu", {"x": (2,)}), "infer", 1),
    ],
)
def test_a_benchmark_without_weights_to_fix_runs_once(written, mode, cases):
    contenders = [{"backend": "torch", "mode": mode, "weights": each} for each in ("constant", "inputs")]
    assert len(harness.comparison(written, contenders).cases) == cases


def test_constants_cannot_be_rotated_or_sharded():
    assert "cannot be rotated" in check(definition("fc", FC), "numpy", cache="cold", **CONSTANT).reason
    two = chain(SQUARES, ("matmul", "x y", "a"), ("matmul", "a z", "b"))
    assert "weights=inputs or shards=1" in check(two, "tf", shards=2, **CONSTANT).reason


def test_later_checks_give_each_contender_the_new_values_that_it_can_take():
    written = definition("layer_norm", {"x": (4, 16), "scale": (16,), "bias": (16,)})
    contenders = [{"backend": "onnxruntime", "weights": each} for each in ("constant", "inputs")]
    comparison = harness.comparison(
        written, contenders, check="strict", steps=3, measure=Measure(processes=1, warmup_seconds=0)
    )
    records = harness.engine().run(comparison)
    assert [(record.status, record.reason) for record in records] == [("ok", None)] * 2
    with harness.engine().checked(comparison) as runs:
        drawn = Draws()
        for run, names in zip(runs, ({"x"}, {"x", "scale", "bias"}), strict=True):
            assert set(drawn.new(run, AFTER)) == set(drawn.harder(run, harder.DRAWS[0])) == names


@pytest.mark.parametrize(("backend", "compile"), [("tf", "graph"), ("tf", "jit"), ("jax", "jit")])
def test_a_device_loop_takes_constants(backend, compile):
    outcome = check(definition("fc", FC), backend, compile=compile, batches_per_step=2, **CONSTANT)
    assert (outcome.status, outcome.details["loop"][:13]) == ("ok", "on the device"), outcome.reason


def layer():
    builder = Builder("float32")
    builder.apply("fc", *(builder.input(name, shape) for name, shape in FC.items()))
    graph = builder.finish()
    return replace(graph, constants=("w", "b"))


@inside("tf")
def test_tf_has_them_in_its_graph_and_does_not_capture_them():
    made = program("tf", layer(), compile="graph", **CONSTANT)
    traced = made.call.get_concrete_function(*made.args)
    assert [tuple(tensor.shape) for tensor in traced.inputs] == [FC["x"]]


@inside("jax")
def test_jax_has_them_in_its_executable():
    made = program("jax", layer(), compile="jit", **CONSTANT)
    entry = made.call.lower(*made.args).compile().as_text().partition("ENTRY")[2]
    assert entry.count("parameter(") == 1


@inside("torch")
def test_inductor_is_handed_them_as_frozen_parameters():
    import torch._inductor.compile_fx

    seen = []

    def compile_fx(module, inputs, **_):
        seen.append((len(inputs), len(list(module.parameters())), torch._inductor.config.freezing))
        return module.forward

    torch._inductor.compile_fx.compile_fx = compile_fx
    torch._inductor.cpu_vec_isa.pick_vec_isa = lambda: None
    made = program("torch", layer(), compile="jit", **CONSTANT)
    assert np.shape(made.call(*made.args)) == (2, 32)
    assert seen == [(1, 2, True)]


@pytest.mark.parametrize(
    ("written", "chosen", "noted"),
    [
        (definition("fc", FC), {}, True),
        (definition("recurrent", LSTM, cell="lstm"), {}, True),
        (definition("fc", FC), CONSTANT, False),
        (definition("fc", FC), {"dtype": "float64"}, False),
        (definition("matmul", dict.fromkeys("xy", (2, 4, 4))), {}, False),
        (chain({"x": (4, 4)}, ("matmul", "x x", "y")), {}, False),
        (definition("rms_norm", {"x": (2, 4), "scale": (4,)}), {}, False),
        (definition("lstm", kind="model", timesteps=2, input_size=2, hidden_size=2, layers=1), {}, False),
    ],
)
def test_onnxruntime_says_where_it_could_have_packed_the_weights(written, chosen, noted):
    outcome = check(written, "onnxruntime", **chosen)
    assert (outcome.status, "weights" in outcome.inspection.caveats) == ("ok", noted)


@pytest.mark.parametrize(
    ("backend", "chosen", "held"),
    [
        ("onnxruntime", {}, True),
        ("onnxruntime", CONSTANT, False),
        ("openvino", {}, True),
        ("paddle", {"compile": "jit"}, True),
        ("paddle", {"compile": "jit", "batches_per_step": 2}, True),
        ("paddle", {"compile": "jit", "cache": "cold"}, False),
        ("numpy", {}, False),
    ],
)
def test_the_record_says_when_a_models_weights_were_held_unasked(backend, chosen, held):
    outcome = check(definition("mlp", kind="model", input_size=4), backend, batch_size=2, **chosen)
    assert outcome.status == "ok", outcome.reason
    assert ("held_weights" in outcome.inspection.caveats) == held
    assert (outcome.settings.get("weights") == "constant") == held
