"""Small, valid benchmarks of each operator, drawn as a user might write them: (inputs, args)."""

import math

from hypothesis import strategies as st

from mlbench.graphs.operators import OPERATORS
from mlbench.worker.recurrence import GATES
from tests.harness import definition

lengths = st.integers(1, 5)
flags = st.booleans()
index_dtypes = st.sampled_from(["int32", "int64"])


def shapes(least=1, most=4, each=lengths):
    return st.lists(each, min_size=least, max_size=most)


def axis(rank):
    return st.integers(-rank, rank - 1)


def some_axes(draw, rank):
    chosen = draw(st.lists(st.integers(0, rank - 1), min_size=1, max_size=rank, unique=True))
    return [a - rank * draw(flags) for a in chosen]


def pair(draw, most):
    return [draw(st.integers(1, most)), draw(st.integers(1, most))]


def padding(draw, most):
    """`most` is the widest padding of each axis."""
    sides = [st.integers(0, n) for n in most]
    uneven = st.tuples(*(st.tuples(side, side) for side in sides))
    return draw(st.one_of(st.sampled_from(["same", "VALID"]), st.tuples(*sides), uneven))


def convolution(draw, transposed=False):
    groups, taken, given = draw(st.sampled_from([1, 1, 2, 3])), *pair(draw, 3)
    kernel, dilation = pair(draw, 4), pair(draw, 2) if draw(flags) else [1, 1]
    reach = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    image = [(4 if transposed else r) + draw(st.integers(0, 5)) for r in reach]
    channels = [groups * taken, given] if transposed else [groups * given, taken]
    inputs = {"x": [draw(st.integers(1, 3)), groups * taken, *image], "w": channels + kernel}
    if draw(flags):
        inputs["b"] = [groups * given]
    widest = [(r + 2) // 2 for r in reach] if transposed else [3, 3]
    args = {"stride": pair(draw, 3), "dilation": dilation, "groups": groups}
    args["padding"] = padding(draw, widest)
    if transposed and args["padding"] != "same":
        limits = map(max, args["stride"], dilation)
        args["output_padding"] = [draw(st.integers(0, limit - 1)) for limit in limits]
    return inputs, args


def pool2d(draw):
    kernel = pair(draw, 4)
    args = {"type": draw(st.sampled_from(["max", "avg"])), "kernel": kernel, "ceil_mode": draw(flags)}
    if draw(flags):
        args["stride"] = pair(draw, 3)
    x = pair(draw, 3) + [k + draw(st.integers(0, 5)) for k in kernel]
    return {"x": x}, {**args, "padding": padding(draw, [k - 1 for k in kernel])}


def broadcastable(draw, shape):
    """Two shapes that broadcast together, one of the full rank."""
    x = [draw(st.sampled_from([n, n, 1])) for n in shape]
    y = [draw(st.sampled_from([n, n, 1])) for n in shape[draw(st.integers(0, len(shape))) :]]
    return (y, x) if draw(flags) else (x, y)


def matmul(draw):
    rows, inner, columns = draw(shapes(3, 3))
    x, y = broadcastable(draw, draw(shapes(0, 2)))
    flip_x, flip_y = draw(flags), draw(flags)
    x = x + ([inner, rows] if flip_x else [rows, inner])
    y = y + ([columns, inner] if flip_y else [inner, columns])
    return {"x": x, "y": y}, {"transpose_x": flip_x, "transpose_y": flip_y}


def fc(draw):
    x, out = draw(shapes(2)), draw(lengths)
    return {"x": x, "w": [x[-1], out], "b": [out]}, {}


def attention(draw):
    batch, heads = pair(draw, 3)
    queries, depth, causal = draw(lengths), draw(st.sampled_from([8, 3])), draw(flags)
    keys = [batch, heads, queries if causal else draw(lengths), depth]
    args = {"causal": causal, "scale": draw(st.sampled_from([None, 0.25]))}
    return {"q": [batch, heads, queries, depth], "k": keys, "v": keys}, args


def epsilon(draw):
    return {"epsilon": draw(st.sampled_from([1e-5, 1e-3, 0.1]))}


# Statistics of fewer values make a gradient that is all cancellation, which no dtype gets right.
population = st.integers(5, 9)


def batch_norm(draw):
    x = [draw(population), draw(lengths), *draw(shapes(0, 3))]
    return {"x": x, "scale": x[1:2], "bias": x[1:2]}, epsilon(draw)


def group_norm(draw):
    groups, each = pair(draw, 3)
    x = [draw(lengths), groups * each, draw(population), *draw(shapes(0, 2))]
    return {"x": x, "scale": x[1:2], "bias": x[1:2]}, {"groups": groups, **epsilon(draw)}


def trailing_norm(draw, weights):
    normalised = [*draw(shapes(0, 1)), draw(population)]
    return {"x": draw(shapes(0, 2)) + normalised, **dict.fromkeys(weights, normalised)}, epsilon(draw)


def binary(draw):
    x, y = broadcastable(draw, draw(shapes()))
    return {"x": x, "y": y}, {}


def unary(draw, **args):
    return {"x": draw(shapes())}, {name: draw(strategy) for name, strategy in args.items()}


def cast(draw):
    to = draw(st.sampled_from(["float16", "float32", "float64", "int32", "int64"]))
    return {"x": {"shape": draw(shapes()), "range": (-10, 10)}}, {"to": to}


def dropout(draw):
    return {"x": [*draw(shapes(0, 2)), 500]}, {"rate": draw(st.sampled_from([0.2, 0.5, 0.9, 0]))}


def reduction(draw):
    x = draw(shapes())
    return {"x": x}, {"axis": some_axes(draw, len(x)) if draw(flags) else None, "keepdims": draw(flags)}


def softmax(draw):
    x = draw(shapes())
    return {"x": x}, {"axis": draw(axis(len(x)))}


def index(draw, shape=None):
    return {"shape": shape or draw(shapes(1, 2)), "dtype": draw(index_dtypes)}


def cross_entropy(draw):
    rows = draw(shapes(1, 3))
    return {"logits": [*rows, draw(lengths)], "labels": index(draw, rows)}, {}


def concat(draw):
    x = draw(shapes())
    along = draw(axis(len(x)))
    parts = [[*x[: along % len(x)], n, *x[along % len(x) + 1 :]] for n in draw(shapes())]
    return dict(zip("dcba", parts, strict=False)), {"axis": along}


def stack(draw):
    x = draw(shapes(1, 3))
    return dict.fromkeys("dcba"[: draw(st.integers(1, 4))], x), {"axis": draw(axis(len(x) + 1))}


def split(draw):
    x, sizes = draw(shapes()), draw(st.one_of(shapes(), st.integers(1, 3)))
    along = draw(axis(len(x)))
    x[along] = x[along] * sizes if isinstance(sizes, int) else sum(sizes)
    return {"x": x}, {"sizes": sizes, "axis": along}


def slice_(draw):
    x = draw(shapes())
    axes = some_axes(draw, len(x))
    starts = [draw(axis(x[a])) for a in axes]
    ends = [draw(st.integers(start % x[a] + 1, 7)) for a, start in zip(axes, starts, strict=True)]
    return {"x": x}, {"axes": axes, "starts": starts, "ends": ends}


def pad(draw):
    x = draw(shapes())
    axes = some_axes(draw, len(x))
    widths = shapes(len(axes), len(axes), st.integers(0, 2))
    return {"x": x}, {"axes": axes, "before": draw(widths), "after": draw(widths)}


def transpose(draw):
    x = draw(shapes())
    return {"x": x}, {"perm": draw(st.one_of(st.permutations(range(len(x))), st.none()))}


def reshape(draw):
    x = draw(shapes())
    factors, cut = draw(st.permutations(x)), draw(st.integers(0, len(x)))
    return {"x": x}, {"shape": [*factors[:cut], -1 if draw(flags) else math.prod(factors[cut:])]}


def squeeze(draw):
    x = draw(shapes(each=st.sampled_from([1, 1, 3])))
    return {"x": x}, {"axis": [a for a in some_axes(draw, len(x)) if x[a] == 1]}


def expand(draw):
    x = draw(shapes())
    return {"x": x}, {"repeats": draw(shapes(1, len(x), st.integers(1, 3)))}


def gather(draw):
    x = draw(shapes(1, 3))
    return {"index": index(draw), "x": x}, {"axis": draw(axis(len(x)))}


def topk(draw):
    x = [*draw(shapes(0, 2)), draw(st.integers(1, 40))]
    return {"x": x}, {"k": draw(st.integers(1, x[-1]))}


def recurrent(draw, masked=False):
    steps, batch, width, hidden = draw(shapes(4, 4))
    cell = draw(st.sampled_from(["lstm", "gru", "rnn", "rnn_relu"]))
    direction = draw(st.sampled_from(["bidirectional", "reverse", "forward"]))
    ways, gates = 1 + (direction == "bidirectional"), GATES[cell]
    weights = {"w": [gates, hidden, width], "r": [gates, hidden, hidden], "b": [2, gates, hidden]}
    inputs = {name: {"shape": [ways, *shape], "range": (-0.6, 0.6)} for name, shape in weights.items()}
    inputs["x"] = [steps, batch, width]
    if draw(flags):
        inputs["h0"] = [ways, batch, hidden]
    if masked:
        inputs["lengths"] = index(draw, [batch])
    return inputs, {"cell": cell, "direction": direction}


def sequence_mean(draw):
    x = draw(shapes(3, 3))
    return {"x": x, "lengths": index(draw, x[1:2])}, {}


DRAWS = {
    "conv2d": convolution,
    "conv2d_transpose": lambda draw: convolution(draw, transposed=True),
    "pool2d": pool2d,
    "matmul": matmul,
    "fc": fc,
    "attention": attention,
    "batch_norm": batch_norm,
    "group_norm": group_norm,
    "layer_norm": lambda draw: trailing_norm(draw, ("scale", "bias")),
    "rms_norm": lambda draw: trailing_norm(draw, ("scale",)),
    **dict.fromkeys(("elementwise_add", "elementwise_sub", "elementwise_mul"), binary),
    **dict.fromkeys(("abs", "relu", "sigmoid", "tanh", "silu", "assign"), unary),
    "gelu": lambda draw: unary(draw, approximate=flags),
    "cast": cast,
    "dropout": dropout,
    "reduce_sum": reduction,
    "reduce_mean": reduction,
    "softmax": softmax,
    "softmax_with_cross_entropy": cross_entropy,
    "concat": concat,
    "stack": stack,
    "split": split,
    "slice": slice_,
    "pad": pad,
    "transpose": transpose,
    "reshape": reshape,
    "squeeze": squeeze,
    "expand": expand,
    "gather": gather,
    "embedding": lambda draw: ({"table": draw(shapes(2, 2)), "index": index(draw)}, {}),
    "one_hot": lambda draw: ({"index": index(draw)}, {"depth": draw(lengths)}),
    "topk": topk,
    "recurrent": recurrent,
    "masked_recurrent": lambda draw: recurrent(draw, masked=True),
    "sequence_mean": sequence_mean,
}
assert DRAWS.keys() == OPERATORS.keys(), "every operator needs a way to draw its benchmarks"


@st.composite
def benchmarks(draw, op):
    inputs, args = DRAWS[op](draw)
    return definition(op, inputs, **args)
