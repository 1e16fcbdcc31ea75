"""The exporter at every opset, run in ONNX Runtime and judged by the operators' references."""

import numpy as np
import onnx
import onnxruntime
import pytest

from mlbench.checking.references.graph_outputs import oracle
from mlbench.graphs import operators
from mlbench.graphs.builder import Builder
from mlbench.worker import Graph, Node, Settings, Tensor, Unsupported, values
from mlbench_onnx import OPERATORS, value_name
from mlbench_onnx import export as exporter
from mlbench_onnx.export import IR_VERSIONS, export

X = (2, 4, 5, 3)
INDEX = ((2, 3), "int64")
LENGTHS = ((5,), "int64")
GRU = [(4, 5, 2), (2, 3, 2, 2), (2, 3, 2, 2), (2, 2, 3, 2)]
# An operator, its inputs' shapes and its arguments.
EXAMPLES = [
    ("conv2d", [(1, 4, 8, 7), (6, 2, 3, 2), (6,)], {"groups": 2, "stride": 2, "padding": "same"}),
    ("conv2d", [(1, 2, 8, 7), (3, 2, 3, 2)], {"dilation": [2, 1], "padding": [1, 2]}),
    ("conv2d_transpose", [X, (4, 3, 3, 2), (6,)], {"groups": 2, "stride": [2, 3], "padding": "same"}),
    ("pool2d", [X], {"type": "avg", "kernel": 2, "padding": "same"}),
    ("pool2d", [X], {"type": "max", "kernel": 3, "stride": 1, "padding": 1}),
    ("matmul", [(3, 4), (5, 3)], {"transpose_x": True, "transpose_y": True}),
    ("matmul", [(2, 1, 4, 3), (6, 5, 3)], {"transpose_y": True}),
    ("fc", [(2, 3), (3, 4), (4,)], {}),
    ("fc", [X, (3, 4), (4,)], {}),
    ("batch_norm", [X, (4,), (4,)], {"epsilon": 0.1}),
    ("batch_norm", [(6, 4), (4,), (4,)], {}),
    ("group_norm", [X, (4,), (4,)], {"groups": 2, "epsilon": 0.1}),
    ("layer_norm", [X, (5, 3), (5, 3)], {"epsilon": 0.1}),
    ("rms_norm", [X, (5, 3)], {"epsilon": 0.1}),
    *((f"elementwise_{name}", [X, (5, 1)], {}) for name in ("add", "sub", "mul")),
    *((name, [X], {}) for name in ("abs", "relu", "sigmoid", "tanh", "silu", "assign", "squeeze")),
    *(("gelu", [X], {"approximate": approximate}) for approximate in (False, True)),
    *(("softmax", [X], {"axis": axis}) for axis in (1, -1)),
    ("squeeze", [(1, 3, 1, 2)], {"axis": 2}),
    ("reduce_sum", [X], {"axis": [3, 1], "keepdims": True}),
    ("reduce_mean", [X], {}),
    ("concat", [(2, 3), (2, 1), (2, 2)], {"axis": -1}),
    ("stack", [(2, 3), (2, 3)], {"axis": -1}),
    ("split", [X], {"sizes": [1, 3], "axis": 1}),
    ("slice", [X], {"axes": [2, 0], "starts": [1, 0], "ends": [-1, 1]}),
    ("pad", [X], {"axes": [3, 1], "before": [1, 0], "after": [2, 3]}),
    ("transpose", [X], {"perm": [2, 0, 3, 1]}),
    ("reshape", [X], {"shape": [-1, 6]}),
    ("expand", [(2, 1)], {"repeats": [2, 3]}),
    ("topk", [(3, 9)], {"k": 4}),
    *(("cast", [X], {"to": dtype}) for dtype in ("float16", "int64")),
    ("dropout", [(64, 64)], {"rate": 0.25}),
    ("gather", [X, INDEX], {"axis": 2}),
    ("embedding", [(3, 4), INDEX], {}),
    ("one_hot", [INDEX], {"depth": 4}),
    ("softmax_with_cross_entropy", [(2, 3, 5), INDEX], {}),
    ("attention", [X, X, X], {"causal": True}),
    ("attention", [X, (2, 4, 7, 3), (2, 4, 7, 3)], {"scale": 0.3}),
    ("recurrent", [(4, 5, 2), (1, 4, 3, 2), (1, 4, 3, 3), (1, 2, 4, 3), (1, 5, 3)], {"cell": "lstm"}),
    ("recurrent", GRU, {"cell": "gru", "direction": "bidirectional"}),
    ("sequence_mean", [(4, 5, 2), LENGTHS], {}),
    ("masked_recurrent", [*GRU, LENGTHS], {"cell": "gru", "direction": "bidirectional"}),
]


def one_node(op, shapes, args):
    builder = Builder("float32")
    specs = [spec if spec in (INDEX, LENGTHS) else (spec,) for spec in shapes]
    builder.add(op, [builder.input(f"x{number}", *spec) for number, spec in enumerate(specs)], args)
    return builder.finish()


def draw(graph):
    return {
        t.name: values.draw(0, t.name, t.shape, t.dtype, None if t.is_float else (0, 3)) for t in graph.inputs
    }


def judge(graph, arrays, model):
    """Run a model's bytes or file."""
    onnxruntime.set_seed(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    by_name = {value_name(tensor): arrays[tensor.name] for tensor in graph.inputs}
    feed = {
        each.name: by_name[each.name].astype(np.int32) if each.type == "tensor(int32)" else by_name[each.name]
        for each in session.get_inputs()
    }
    outputs = session.run([value_name(tensor) for tensor in graph.outputs], feed)
    verdict = oracle(graph, arrays, Settings("onnxruntime"))({f"out.{i}": y for i, y in enumerate(outputs)})
    assert verdict.against != "none"
    return verdict.problem


def test_every_operator_has_an_example():
    assert {op for op, _, _ in EXAMPLES} == set(OPERATORS) <= set(operators.OPERATORS)


@pytest.mark.parametrize("opset", IR_VERSIONS)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[0])
def test_an_operator_is_valid_and_right(example, opset):
    graph = one_node(*example)
    arrays = draw(graph)
    model = export(graph, opset, arrays.get).model
    onnx.checker.check_model(model, full_check=True)
    assert judge(graph, arrays, model.SerializeToString()) is None


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[0])
def test_opset_11_suits_popart(example):
    model = export(one_node(*example), 11, {}.get).model
    assert (model.ir_version, list(model.graph.initializer)) == (6, [])
    for value in (*model.graph.input, *model.graph.output):
        assert value.type.tensor_type.elem_type != onnx.TensorProto.INT64
        assert all(axis.dim_value > 0 for axis in value.type.tensor_type.shape.dim)
    assert all(
        node.attribute[0].i != onnx.TensorProto.INT64 for node in model.graph.node if node.op_type == "Cast"
    )


def two_layers():
    builder = Builder("float32")
    # It is named like a value of the exporter's own.
    x = builder.input("part:0.0.0", (2, 3, 40))
    for shard in range(2):
        with builder.scope(f"layer{shard}", shard):
            x = builder.apply("fc", x, builder.weight("w", (40, 40)), builder.weight("b", (40,)))
    return builder.finish()


def test_weights_are_initializers_and_nodes_know_their_origin():
    graph = two_layers()
    arrays = draw(graph)
    exported = export(graph, 11, arrays.get)
    assert [len(exported.model.graph.input), len(exported.model.graph.initializer)] == [1, 4]
    assert [(node.name, exported.origins[node.name].shard) for node in exported.model.graph.node] == [
        ("layer0/fc#0.0", 0),
        ("layer0/fc#0.1", 0),
        ("layer1/fc#1.0", 1),
        ("layer1/fc#1.1", 1),
    ]
    assert judge(graph, arrays, exported.model.SerializeToString()) is None


def test_large_weights_go_to_a_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(exporter, "MOST_INLINE_BYTES", 1000)
    graph, path = two_layers(), tmp_path / "model.onnx"
    arrays = draw(graph)
    export(graph, 20, arrays.get).save(str(path))
    assert path.stat().st_size < 2000 < (tmp_path / "model.onnx.data").stat().st_size
    assert judge(graph, arrays, str(path)) is None


def test_an_unknown_operator_is_unsupported():
    x, y = (Tensor(name, (2,), "float32") for name in "xy")
    with pytest.raises(Unsupported, match="fourier"):
        export(Graph((x,), (Node("fourier", (x,), (y,)),), (y,)), 20, {}.get)
