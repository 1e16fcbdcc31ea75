"""What `op` and `graph` make of a definition."""

import json
import subprocess
import sys
from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.errors import Invalid
from mlbench.graphs.builder import Builder
from mlbench.graphs.operators import OPERATORS
from mlbench.kinds.registry import kind_of
from mlbench.planning import support
from mlbench.worker import Backend, Graph, Settings
from tests.harness import definition
from tests.operators.local import Local, chain
from tests.operators.strategies import benchmarks

CONV = {"x": (2, 4, 8, 8), "w": (6, 4, 3, 3)}
X = {"x": (4, 6)}
any_benchmark = st.sampled_from(list(OPERATORS)).flatmap(benchmarks)


def indexed(**spec):
    return definition("gather", {**X, "index": {"shape": (3,), **spec}})


def nodes(*written):
    return definition(list(written), X, kind="graph")


BAD = [
    (definition("conv2", CONV), "op", "Did you mean 'conv2d'?"),
    (definition(["relu"], X), "op", "unknown operator"),
    (definition("conv2d", CONV, strides=2), "args.strides", "Did you mean 'stride'?"),
    (definition("conv2d", CONV, stride=0), "args.stride", "0 will not do"),
    (definition("conv2d", CONV, stride=True), "args.stride", "True will not do"),
    (definition("conv2d", CONV, padding="smae"), "args.padding", "Did you mean 'same'?"),
    (definition("conv2d", CONV, padding=[1, 1, 1]), "args.padding", "[[top, bottom], [left, right]]"),
    (definition("conv2d", CONV, groups=2), "inputs", "has 4 channels"),
    (definition("conv2d", CONV, dilation=4), "inputs", "does not fit the image"),
    (definition("conv2d", {"x": CONV["x"]}), "inputs.w", "is missing"),
    (definition("conv2d", {**CONV, "bias": (6,)}), "inputs.bias", "conv2d(x, w, b?;"),
    (definition("pool2d", {"x": CONV["x"]}), "args.kernel", "is missing"),
    (definition("pool2d", {"x": CONV["x"]}, kernel=2, padding=2), "args.padding", "less than the kernel"),
    (definition("matmul", {**X, "y": (4, 6)}), "inputs", "cannot multiply"),
    (definition("elementwise_add", {**X, "y": (4,)}), "inputs", "do not broadcast"),
    (definition("softmax", X, axis=2), "args.axis", "use -2 to 1"),
    (definition("reduce_sum", X, axis=[1, -1]), "args.axis", "twice"),
    (definition("reshape", X, shape=[5, -1]), "args.shape", "cannot hold the 24 values"),
    (definition("split", X, sizes=3), "args.sizes", "equal parts"),
    (definition("slice", X, starts=[3], ends=[3]), "args.ends", "takes nothing"),
    (definition("concat"), "inputs", "0 given"),
    (definition("dropout", X, rate=1), "args.rate", "not including, 1"),
    (definition("relu", {"x": (0, 3)}), "inputs.x", "holds no values"),
    (definition("relu", {"x": {"shape": (3,), "dtype": "int32"}}), "inputs", "takes floats"),
    (indexed(range=(0, 5)), "inputs.index.range", "within [0, 4]"),
    (indexed(range=(-1, 2)), "inputs.index.range", "within [0, 4]"),
    (indexed(dtype="float32"), "inputs", "int32 or int64"),
    (nodes(), "graph", "expected a list of nodes"),
    (nodes("relu"), "graph[0]", "expected a node"),
    (nodes({"op": "relu", "in": "x"}), "graph[0].out", "is missing"),
    (nodes({"op": "relu", "in": "x", "out": "y", "arg": {}}), "graph[0].arg", "Did you mean 'args'?"),
    (nodes({"op": "relu", "in": "x", "out": "y", "shard": -1}), "graph[0].shard", "0 or more"),
    (chain(X, ("relu", "x", "hidden"), ("abs", "hiden", "y")), "graph[1].in", "Did you mean 'hidden'?"),
    (chain(X, ("relu", "x", "x")), "graph[0].out", "already"),
    (chain(X, ("topk", "x", "y", {"k": 2})), "graph[0].out", "gives 2 tensors"),
    (chain(X, ("softmax", "x", "y", {"axis": 5})), "graph[0].args.axis", "no axis 5"),
    (chain({**X, "spare": (2,)}, ("relu", "x", "y")), "inputs.spare", "no operator takes"),
    (chain(X, ("cast", "x", "i", {"to": "int32"}), ("gather", "x i", "y")), "graph", "may leave [0, 4)"),
    (chain(X, ("topk", "x", "v i", {"k": 2}), ("gather", "x i", "y")), "graph", "may leave [0, 4)"),
]


@pytest.mark.parametrize(("written", "key", "words"), BAD, ids=[f"{row[1]}:{row[2]}" for row in BAD])
def test_a_bad_definition_names_the_key_and_the_fix(written, key, words):
    with pytest.raises(Invalid) as caught:
        kind_of(written).resolve(written, Settings("numpy"))
    assert caught.value.key == key
    assert words in caught.value.problem


scalars = st.one_of(st.none(), st.booleans(), st.integers(-3, 5), st.floats(), st.sampled_from(["same", ""]))
junk = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3), max_leaves=4)


@pytest.mark.parametrize("op", OPERATORS)
def test_any_argument_or_shape_is_refused_cleanly_or_works(op):
    @settings(max_examples=20)
    @given(benchmarks(op), st.data())
    def holds(written, data):
        name = data.draw(st.sampled_from([*OPERATORS[op].arguments, *written.inputs]))
        if name in written.inputs:
            shape = tuple(data.draw(st.lists(st.integers(1, 3), max_size=4)))
            written.inputs[name] = written.inputs[name].model_copy(update={"shape": shape})
        else:
            written.args[name] = data.draw(junk)
        try:
            local = Local(written)
        except Invalid:
            return
        assert [array.shape for array in local.outputs()] == [t.shape for t in local.graph.outputs]

    holds()


@given(any_benchmark)
def test_definitions_and_graphs_survive_json(written):
    local = Local(written)
    stored = Definition.model_validate_json(local.definition.model_dump_json())
    assert Local(stored).definition == local.definition
    assert Graph.from_json(json.loads(json.dumps(asdict(local.graph)))) == local.graph


def test_inputs_go_by_name_but_those_of_concat_by_order():
    assert (
        Local(definition("conv2d", dict(reversed(CONV.items())))).graph
        == Local(definition("conv2d", CONV)).graph
    )
    assert [t.name for t in Local(definition("concat", {"b": (1,), "a": (2,)})).graph.inputs] == ["b", "a"]


def test_indices_get_a_dtype_and_the_narrowest_range_that_they_index():
    steps = ("reshape", "ids", "flat", {"shape": [-1]}), ("embedding", "x flat", "y")
    local = Local(chain({**X, "ids": (10, 10)}, *steps, ("one_hot", "ids", "hot", {"depth": 9})))
    assert local.definition.inputs["ids"].dtype == "int64"
    assert set(local.arrays["ids"].flat) == {0, 1, 2, 3}
    assert local.work().items == 10


def test_only_a_view_that_is_an_output_is_copied():
    written = chain(X, ("transpose", "x", "t"), ("relu", "t", "r"), ("reshape", "r", "y", {"shape": [24]}))
    assert [node.copy for node in Local(written).graph.nodes] == [False, False, True]
    assert not any(node.copy for node in Local(written, view=True).graph.nodes)


@pytest.mark.parametrize(
    ("written", "keys"),
    [
        (definition("conv2d", CONV), ["layout", "weights"]),
        (definition("relu", {"x": CONV["x"]}), []),
        (definition("transpose", X), ["view"]),
        (definition("expand", X, repeats=[2, 1]), []),
        (chain(X, ("transpose", "x", "t"), ("relu", "t", "y")), []),
    ],
)
def test_layout_view_and_weights_count_only_where_they_matter(written, keys):
    local = Local(written)
    assert list(local.kind.uses(local.definition, local.settings)) == keys


def test_work():
    forward, both = (Local(definition("conv2d", CONV), mode=mode).work() for mode in ("infer", "grad"))
    assert forward.flops == 2 * (2 * 6 * 6 * 6) * (4 * 3 * 3)
    assert forward.bytes == 4 * (512 + 216 + 432)
    assert (both.flops, both.bytes, both.items) == (3 * forward.flops, 2 * forward.bytes, 2)
    assert Local(definition("conv2d", CONV), batch_size=7).work().items == 7
    assert Local(definition("slice", X, starts=[0], ends=[1]), dtype="float16").work().bytes == 2 * (6 + 6)
    fused = Local(chain(X, ("relu", "x", "h"), ("abs", "h", "y"))).work()
    assert (fused.flops, fused.bytes, fused.memory) == (48, 2 * 96, 3 * 96)


def test_a_training_step_reads_and_writes_the_optimizer_s_state():
    sgd, adam = (Local(definition("relu", X), mode="train", optimizer=o).work() for o in ("sgd", "adam"))
    assert (sgd.bytes, adam.bytes) == (3 * 96 + 4, 7 * 96 + 4)


def test_a_factor_that_needs_no_gradient_adds_no_product():
    steps = ("one_hot", "ids", "hot", {"depth": 4}), ("matmul", "hot x", "y")
    forward, both = (Local(chain({**X, "ids": (5,)}, *steps), mode=m).work() for m in ("infer", "grad"))
    assert both.flops == 2 * forward.flops


def test_refusals():
    class Few(Backend):
        name, operators = "few", ("relu",)

    def refusal(written, backend=None, **changes):
        local = Local(written)
        chosen = replace(local.settings, **changes)
        return local.kind.refusal(local.definition, chosen, backend or backends.backend("torch"))

    assert refusal(definition("relu", X), Few()) is None
    assert "no operator abs" in refusal(definition("abs", X), Few())
    assert "nothing to differentiate" in refusal(definition("cast", X, to="int32"), mode="grad")
    assert "loop=keras" in support.refusal(
        Local(definition("abs", X)).definition, Settings("numpy", loop="keras")
    )
    half = definition("elementwise_add", {**X, "y": {"shape": (6,), "dtype": "float32"}})
    assert refusal(half) is None
    assert "x is float16 and y is float32" in refusal(half, dtype="float16")


def test_a_builder_records_scopes_weights_and_shards():
    builder = Builder("float16")
    x = builder.input("x", (2, 3))
    with builder.scope("stage", shard=1), builder.scope("block"):
        y = builder.apply("matmul", x, builder.weight("w", (3, 4), frozen=True))
    graph = builder.finish([builder.apply("relu", y)])
    assert [(node.scope, node.shard) for node in graph.nodes] == [("stage/block", 1), ("", 0)]
    assert graph.weights == graph.frozen == ("stage/block/w",)
    assert (graph.outputs[0].shape, graph.outputs[0].dtype) == ((2, 4), "float16")
    assert Local(nodes({"op": "relu", "in": "x", "out": "y", "shard": 2})).graph.nodes[0].shard == 2


def test_the_kinds_do_not_import_scipy():
    script = "import sys, mlbench.kinds.op.kind, mlbench.kinds.graph.kind; assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


SEQUENCES = {"x": (9, 5, 3), "w": (1, 1, 2, 3), "r": (1, 1, 2, 2), "b": (1, 2, 1, 2)}


def test_an_item_of_a_recurrent_layer_is_a_sequence():
    assert Local(definition("recurrent", SEQUENCES, cell="rnn")).work().items == 5
    assert Local(definition("sequence_mean", {"x": (9, 5, 3), "lengths": (5,)})).work().items == 5


@pytest.mark.parametrize("state", [{}, {"h0": (1, 5, 2)}])
def test_lengths_are_integers_with_or_without_an_initial_state(state):
    local = Local(definition("masked_recurrent", {**SEQUENCES, **state, "lengths": (5,)}, cell="rnn"))
    assert local.definition.inputs["lengths"].dtype == "int64"
