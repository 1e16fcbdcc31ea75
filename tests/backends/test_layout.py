"""`layout.arrange`, held to a small interpreter that takes each tensor in the order a backend would."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlbench.worker import Graph, Node, Tensor, geometry, layout

IMAGE = (2, 3, 4, 5)
WRITTEN = (0, 1, 2, 3)


def as_written(array, order):
    return array.transpose(np.argsort(order or WRITTEN))


def mix_channels(node, x, w, filters):
    """A 1x1 convolution that trusts only what a backend is told: `channels_last` and its filter order."""
    order = layout.NHWC if node.channels_last else None
    result = np.einsum("nchw,ocij->nohw", as_written(x, order), as_written(w, filters))
    return result.transpose(order or WRITTEN)


def attend(q, k, heads):
    q, k = as_written(q, heads), as_written(k, heads)
    return (q @ k.swapaxes(2, 3) @ k).transpose(heads or WRITTEN)


def normalise(node, x, scale, bias):
    shape, axes, weights = geometry.normalised(node)
    grouped = x.reshape(shape)
    centred = grouped - grouped.mean(axes, keepdims=True)
    return (centred * scale.reshape(weights) + bias.reshape(weights)).reshape(x.shape)


def apply(node, arrays, filters=None, heads=None):
    x, args = arrays[0], node.args
    if node.op == "slice":
        return x.take(range(args["starts"][0], args["ends"][0]), args["axes"][0])
    calls = {
        "conv2d": lambda: mix_channels(node, *arrays, filters),
        "attention": lambda: attend(*arrays[:2], heads),
        "batch_norm": lambda: normalise(node, *arrays),
        "group_norm": lambda: normalise(node, *arrays),
        "tanh": lambda: np.tanh(x),
        "elementwise_add": lambda: x + arrays[1],
        "elementwise_sub": lambda: x - arrays[1],
        "concat": lambda: np.concatenate(arrays, args["axis"]),
        "reduce_sum": lambda: x.sum(args["axis"], keepdims=args["keepdims"]),
        "softmax": lambda: np.exp(np.tanh(x)) / np.exp(np.tanh(x)).sum(args["axis"], keepdims=True),
        "transpose": lambda: x.transpose(args["perm"]),
        "reshape": lambda: x.reshape(args["shape"]),
    }
    return calls[node.op]()


def evaluate(graph, values, **orders):
    known = {tensor.name: layout.stored(values[tensor.name], tensor) for tensor in graph.inputs}
    for node in graph.nodes:
        arrays = [known[tensor.name] for tensor in node.inputs]
        assert [array.shape for array in arrays] == [tensor.shape for tensor in node.inputs]
        known[node.outputs[0].name] = apply(node, arrays, **orders)
        assert known[node.outputs[0].name].shape == node.outputs[0].shape
    return [layout.written(known[tensor.name], tensor) for tensor in graph.outputs]


class Builder:
    def __init__(self):
        self.inputs, self.nodes = [], []

    def input(self, shape):
        self.inputs.append(Tensor(f"x{len(self.inputs)}", tuple(shape), "float64"))
        return self.inputs[-1]

    def add(self, op, *inputs, **args):
        shape = apply(Node(op, inputs, (), args), [np.zeros(tensor.shape) for tensor in inputs]).shape
        result = Tensor(f"y{len(self.nodes)}", shape, "float64")
        self.nodes.append(Node(op, inputs, (result,), args))
        return result

    def conv(self, x):
        return self.add("conv2d", x, self.input((4, x.shape[1], 1, 1)))

    def graph(self, *outputs):
        return Graph(tuple(self.inputs), tuple(self.nodes), outputs)


@st.composite
def graphs(draw):
    build = Builder()
    made = [build.input(IMAGE)]
    for _ in range(draw(st.integers(1, 7))):
        x = draw(st.sampled_from([tensor for tensor in made if len(tensor.shape) == 4]))
        twin = draw(st.sampled_from([tensor for tensor in made if tensor.shape == x.shape]))
        made.append(_step(draw, build, x, twin))
    return build.graph(*made[1:])


def _step(draw, build, x, twin):
    axis, channels = draw(st.integers(0, 3)), x.shape[1:2]
    axes = tuple(sorted(draw(st.sets(st.integers(0, 3), min_size=1))))
    groups = 2 if channels[0] % 2 == 0 else 1
    steps = [
        lambda: build.conv(x),
        lambda: build.add("batch_norm", x, build.input(channels), build.input(channels)),
        lambda: build.add("group_norm", x, build.input(channels), build.input(channels), groups=groups),
        lambda: build.add("attention", x, twin, twin),
        lambda: build.add("tanh", x),
        lambda: build.add("elementwise_add", x, twin),
        lambda: build.add("elementwise_sub", build.input(x.shape[axis:]), x),
        lambda: build.add("concat", x, twin, axis=axis),
        lambda: build.add("slice", x, axes=(axis,), starts=(0,), ends=((x.shape[axis] + 1) // 2,)),
        lambda: build.add("reduce_sum", x, axis=axes, keepdims=draw(st.booleans())),
        lambda: build.add("softmax", x, axis=axis),
        lambda: build.add("transpose", x, perm=tuple(draw(st.permutations(WRITTEN)))),
        lambda: build.add("reshape", x, shape=x.shape[::-1]),
    ]
    return steps[draw(st.integers(0, len(steps) - 1))]()


@pytest.mark.parametrize("nhwc", [True, False])
@given(graphs(), st.sampled_from([None, layout.HWIO]), st.sampled_from([None, layout.BTHD]))
def test_arranging_keeps_a_graphs_meaning(nhwc, graph, filters, heads):
    random = np.random.default_rng(0)
    values = {tensor.name: random.normal(size=tensor.shape) for tensor in graph.inputs}
    arranged = layout.arrange(graph, nhwc, filters, heads)
    found = evaluate(arranged, values, filters=filters, heads=heads)
    for got, wanted in zip(found, evaluate(graph, values), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-9 * (1 + np.abs(wanted).max()))
    assert all(node.channels_last == nhwc for node in arranged.nodes if node.op in layout.IMAGE_OPERATORS)


def test_a_residual_network_needs_no_transpose():
    build = Builder()
    x = build.conv(build.add("tanh", build.input(IMAGE)))
    x = build.add("elementwise_sub", build.add("elementwise_add", build.conv(x), x), x)
    x = build.add("softmax", x, axis=1)
    graph = build.graph(build.add("reduce_sum", x, axis=(2, 3), keepdims=False))
    arranged = layout.arrange(graph, True, layout.HWIO)
    assert [node.op for node in arranged.nodes] == [node.op for node in graph.nodes]
    assert [tensor.order for tensor in arranged.inputs] == [layout.NHWC, layout.HWIO, layout.HWIO]


def test_a_bias_for_each_channel_needs_no_transpose_of_the_image():
    build = Builder()
    x = build.add("elementwise_add", build.conv(build.input(IMAGE)), build.input((4, 1, 1)))
    arranged = layout.arrange(build.graph(build.conv(x)), True, layout.HWIO)
    assert "transpose" not in [node.op for node in arranged.nodes]


def test_splitting_heads_for_a_framework_that_wants_them_unsplit_moves_nothing():
    build = Builder()
    q = build.add("transpose", build.input(IMAGE), perm=layout.BTHD)
    graph = build.graph(build.add("transpose", build.add("attention", q, q, q), perm=layout.BTHD))
    arranged = layout.arrange(graph, True, heads=layout.BTHD)
    assert {node.args["perm"] for node in arranged.nodes if node.op == "transpose"} == {WRITTEN}


def test_a_graph_without_images_is_left_as_it_is():
    build = Builder()
    graph = build.graph(build.add("softmax", build.add("tanh", build.input(IMAGE)), axis=1))
    assert layout.arrange(graph, True, layout.HWIO, layout.BTHD) == graph
