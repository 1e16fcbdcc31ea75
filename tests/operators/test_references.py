"""The references, against definitions that spell out every index, and against known values."""

import math

import numpy as np
import pytest
from hypothesis import given, settings

from mlbench.checking.references import sampling
from mlbench.graphs.builder import Builder
from mlbench.graphs.operators import OPERATORS
from mlbench.graphs.reference import evaluate
from tests.operators.local import Local
from tests.operators.strategies import benchmarks

few = settings(max_examples=15)


def apply(op, *inputs, **args):
    builder, arrays = Builder("float64"), {str(n): np.array(values) for n, values in enumerate(inputs)}
    builder.add(op, [builder.input(name, a.shape, a.dtype.name) for name, a in arrays.items()], args)
    outputs = evaluate(builder.finish(), arrays)
    return outputs[0] if len(outputs) == 1 else outputs


def reached(args, position, tap):
    dilation = args.get("dilation", (1, 1))
    return tuple(
        position[i] * args["stride"][i] + tap[i] * dilation[i] - args["padding"][i][0] for i in (0, 1)
    )


def inside(pixel, image):
    return 0 <= pixel[0] < image.shape[2] and 0 <= pixel[1] < image.shape[3]


@pytest.mark.parametrize("op", ["conv2d", "conv2d_transpose"])
def test_convolutions_by_their_definition(op):
    @few
    @given(benchmarks(op))
    def holds(written):
        local = Local(written, dtype="float64")
        (node,), arrays = local.graph.nodes, local.arrays
        x, w, out = arrays["x"], arrays["w"], np.zeros(node.outputs[0].shape)
        small, large = (out, x) if op == "conv2d" else (x, out)
        for channel, *position in np.ndindex(small.shape[1:]):
            group = channel // (len(w) // node.args["groups"])
            for other, *tap in np.ndindex(w.shape[1:]):
                pixel = reached(node.args, position, tap)
                here, there = (..., channel, *position), (..., group * w.shape[1] + other, *pixel)
                if inside(pixel, large):
                    source, target = (there, here) if op == "conv2d" else (here, there)
                    out[target] += x[source] * w[channel, other, *tap]
        out += arrays.get("b", np.zeros(1))[:, None, None]
        np.testing.assert_allclose(local.outputs()[0], out, atol=1e-12)

    holds()


@few
@given(benchmarks("pool2d"))
def test_pooling_by_its_definition(written):
    local = Local(written, dtype="float64")
    args, x, (out,) = local.graph.nodes[0].args, local.arrays["x"], local.outputs()
    for position in np.ndindex(out.shape[2:]):
        pixels = [reached(args, position, tap) for tap in np.ndindex(args["kernel"])]
        window = np.array([x[..., *pixel] for pixel in pixels if inside(pixel, x)])
        expected = window.max(0) if args["type"] == "max" else window.mean(0)
        np.testing.assert_allclose(out[..., *position], expected, atol=1e-12)


LN2, LN3 = math.log(2), math.log(3)
ROW = [[[[1.0, 2, 3, 4]]]]
GRID = [[1.0, 2, 3], [4, 5, 6]]
TINY = {"epsilon": 1e-30}
RELU_CELL = [[[[[2.0]]]], [[[[10.0]]]], [[[[3.0]], [[4.0]]]]]
KNOWN = [
    # The extra padding of `same` is at the end.
    ("conv2d", [ROW, [[[[1.0, 10]]]]], {"padding": "SAME"}, [[[[21, 32, 43, 4]]]]),
    ("conv2d", [ROW, [[[[1.0, 10, 100]]]]], {"padding": "same", "stride": 2}, [[[[321, 43]]]]),
    (
        "conv2d_transpose",
        [[[[[1.0, 2]]]], [[[[3.0]]]]],
        {"padding": "same", "stride": [1, 2]},
        [[[[3, 0, 6, 0]]]],
    ),
    ("conv2d_transpose", [[[[[1.0, 2]]]], ROW], {"padding": "same", "stride": [1, 2]}, [[[[2, 5, 8, 6]]]]),
    ("pool2d", [ROW], {"type": "avg", "kernel": 3, "padding": "same"}, [[[[1.5, 3.5]]]]),
    ("matmul", [GRID, GRID], {"transpose_y": True}, [[14, 32], [32, 77]]),
    ("matmul", [GRID, [[1.0], [10]]], {"transpose_x": True}, [[41], [52], [63]]),
    ("fc", [GRID, [[1.0], [10], [100]], [0.5]], {}, [[321.5], [654.5]]),
    (
        "attention",
        [[[[[9.0], [1]]]], [[[[0.0], [LN3]]]], [[[[4.0], [8]]]]],
        {"causal": True},
        [[[[4], [7]]]],
    ),
    (
        "attention",
        [[[[[1.0] * 4]]], [[[[0.0] * 4, [LN3 / 2] * 4]]], [[[[4.0] * 4, [8.0] * 4]]]],
        {},
        [[[[7] * 4]]],
    ),
    ("batch_norm", [GRID, [1.0, 2, 3], [0.0, 0, 1]], TINY, [[-1, -2, -2], [1, 2, 4]]),
    ("batch_norm", [[[1.0], [3]], [1.0], [0.0]], {"epsilon": 3}, [[-0.5], [0.5]]),
    (
        "group_norm",
        [[[[1.0], [3], [9], [5]]], [1.0, 2, 3, 4], [1.0] * 4],
        {"groups": 2, **TINY},
        [[[0], [3], [4], [-3]]],
    ),
    ("layer_norm", [[[1.0, 3], [8, 2]], [1.0, 2], [0.0, 1]], TINY, [[-1, 3], [1, -1]]),
    ("rms_norm", [[[1.0, 7]], [1.0, 2]], TINY, [[0.2, 2.8]]),
    ("elementwise_add", [GRID, [[10.0], [20]]], {}, [[11, 12, 13], [24, 25, 26]]),
    ("elementwise_sub", [[1.0], [3.0, 4]], {}, [-2, -3]),
    ("elementwise_mul", [GRID, [1.0, 0, -1]], {}, [[1, 0, -3], [4, 0, -6]]),
    ("abs", [[-2.0, 3]], {}, [2, 3]),
    ("relu", [[-2.0, 3]], {}, [0, 3]),
    ("sigmoid", [[-1000, -LN3, LN3, 1000]], {}, [0, 0.25, 0.75, 1]),
    ("tanh", [[LN2]], {}, [0.6]),
    ("silu", [[LN3]], {}, [0.75 * LN3]),
    ("gelu", [[1.0]], {}, [(1 + math.erf(0.5**0.5)) / 2]),
    ("gelu", [[1.0]], {"approximate": True}, [(1 + math.tanh((2 / math.pi) ** 0.5 * 1.044715)) / 2]),
    ("assign", [GRID], {}, GRID),
    ("cast", [[-1.9, 1.9]], {"to": "int32"}, [-1, 1]),
    ("reduce_sum", [GRID], {}, 21),
    ("reduce_mean", [GRID], {"axis": -1, "keepdims": True}, [[2], [5]]),
    ("softmax", [[[1000], [1000 + LN3]]], {"axis": 0}, [[0.25], [0.75]]),
    ("softmax_with_cross_entropy", [[[0, LN3], [0, 0]], [0, 1]], {}, [2 * LN2, LN2]),
    ("concat", [[[1]], [[2, 3]]], {"axis": -1}, [[1, 2, 3]]),
    ("stack", [[1, 2], [3, 4]], {"axis": -1}, [[1, 3], [2, 4]]),
    ("split", [[1, 2, 3, 4]], {"sizes": 2}, [[1, 2], [3, 4]]),
    ("slice", [GRID], {"axes": [-1], "starts": [-2], "ends": [99]}, [[2, 3], [5, 6]]),
    ("slice", [GRID], {"starts": [0, 0], "ends": [1, -1]}, [[1, 2]]),
    ("pad", [[[7]]], {"axes": [1, 0], "before": [2, 0], "after": [0, 1]}, [[0, 0, 7], [0, 0, 0]]),
    ("transpose", [GRID], {}, [[1, 4], [2, 5], [3, 6]]),
    ("reshape", [GRID], {"shape": [-1, 2]}, [[1, 2], [3, 4], [5, 6]]),
    ("squeeze", [ROW], {"axis": []}, [1, 2, 3, 4]),
    ("expand", [[[1, 2]]], {"repeats": [2, 2]}, [[1, 2, 1, 2]] * 2),
    ("gather", [GRID, [2, 0]], {"axis": 1}, [[3, 1], [6, 4]]),
    ("embedding", [GRID, [[1]]], {}, [[[4, 5, 6]]]),
    ("one_hot", [[2, 0]], {"depth": 3}, [[0, 0, 1], [1, 0, 0]]),
    ("topk", [[3.0, 9, 1, 5]], {"k": 2}, [[9, 5], [1, 3]]),
    # h = relu(2 x + 10 h + 3 + 4), from h = 1.
    ("recurrent", [[[[1.0]]], *RELU_CELL, [[[1.0]]]], {"cell": "rnn_relu"}, [[[[19]]]] * 2),
    ("masked_recurrent", [[[[1.0]]], *RELU_CELL, [1]], {"cell": "rnn_relu"}, [[[[9]]]] * 2),
    ("sequence_mean", [[[[1.0], [2]], [[3], [4]], [[99], [9]]], [2, 3]], {}, [[2], [5]]),
]


@pytest.mark.parametrize(("op", "inputs", "args", "expected"), KNOWN, ids=[row[0] for row in KNOWN])
def test_known_values(op, inputs, args, expected):
    found = np.array(apply(op, *inputs, **args), float)
    np.testing.assert_allclose(found, np.array(expected, float), atol=1e-12, strict=True)


def test_every_operator_but_the_random_one_has_a_known_value():
    assert OPERATORS.keys() - {row[0] for row in KNOWN} == {"dropout"}


@pytest.mark.parametrize("op", OPERATORS)
def test_the_reference_has_the_declared_shapes_and_can_be_sampled(op):
    @few
    @given(benchmarks(op))
    def holds(written):
        local = Local(written)
        whole = local.outputs()
        assert [array.shape for array in whole] == [tensor.shape for tensor in local.graph.outputs]
        sample = sampling.choose(local.graph, budget=0, seed=0)
        parts = evaluate(local.graph, {name: sample.take(name, a) for name, a in local.arrays.items()})
        for tensor, array, part in zip(local.graph.outputs, whole, parts, strict=True):
            np.testing.assert_allclose(part, sample.take(tensor.name, array), atol=1e-12, strict=True)

    holds()
