"""Recurrent models, and the layer that they are made of."""

import math

from mlbench.errors import Invalid
from mlbench.graphs import losses
from mlbench.graphs.models.network import BIAS_SCALE, Network
from mlbench.graphs.models.record import Model, layer_count
from mlbench.graphs.operators.arguments import choice, count
from mlbench.worker import Tensor
from mlbench.worker.recurrence import GATES

# The recurrent weights' gain. Near 1 a plain cell amplifies rounding at every step, and no result could be
# checked. This matches the initialisation of PyTorch and Paddle.
RECURRENT_GAIN = 1 / math.sqrt(3)


def layer(
    net: Network,
    name: str,
    x: Tensor,
    hidden: int,
    cell: str,
    direction: str = "forward",
    h0: Tensor | None = None,
    lengths: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """The sequence [steps, batch, directions x hidden] and the final state [directions, batch, hidden]."""
    ways, gates, width = 2 if direction == "bidirectional" else 1, GATES[cell], x.shape[-1]
    with net.scope(name):
        w = net.parameter("w", [ways, gates, hidden, width], 1 / math.sqrt(width))
        r = net.parameter("r", [ways, gates, hidden, hidden], RECURRENT_GAIN / math.sqrt(hidden))
        b = net.parameter("b", [ways, 2, gates, hidden], BIAS_SCALE)
        inputs = [tensor for tensor in (x, w, r, b, h0, lengths) if tensor is not None]
        op = "recurrent" if lengths is None else "masked_recurrent"
        return net.add(op, inputs, {"cell": cell, "direction": direction})


def _lstm(net: Network, batch: int, timesteps: int, input_size: int, hidden_size: int, layers: int) -> Tensor:
    x = net.data("x", [timesteps, batch, input_size])
    for number in range(layers):
        x, final = layer(net, f"layer{number}", x, hidden_size, "lstm")
    return net.dense("head", net.apply("squeeze", final, axis=0), 1)


def _rnn(
    net: Network,
    batch: int,
    rnn_type: str,
    cell: str,
    timesteps: int,
    vocabulary: int,
    input_size: int,
    hidden_size: int,
) -> Tensor:
    direction = "forward"
    if rnn_type == "bi":
        if hidden_size % 2:
            problem = f"rnn_type=bi gives half of {hidden_size} units to each direction; give an even number"
            raise Invalid("args.hidden_size", problem)
        direction, hidden_size = "bidirectional", hidden_size // 2
    tokens = net.data("tokens", [timesteps, batch], "int32", (0, vocabulary))
    lengths = net.data("lengths", [batch], "int32", (max(timesteps // 3, 1), timesteps))
    x = net.apply("embedding", net.parameter("embedding", [vocabulary, input_size], frozen=True), tokens)
    y, _ = layer(net, "layer", x, hidden_size, cell, direction, lengths=lengths)
    return net.apply("sequence_mean", y, lengths)


MODELS = (
    Model(
        "lstm",
        "Stacked LSTM layers, whose last state feeds one dense unit.",
        {
            "timesteps": count(25),
            "input_size": count(16),
            "hidden_size": count(256),
            "layers": layer_count(2),
        },
        _lstm,
        losses.mean_squared_error,
    ),
    Model(
        "rnn",
        "A frozen embedding and one recurrent layer, averaged over sequences of different lengths.",
        {
            "rnn_type": choice("fw", "bi"),
            "cell": choice("rnn", "lstm", "gru"),
            "timesteps": count(100, least=2),
            "vocabulary": count(1000),
            "input_size": count(512),
            "hidden_size": count(1024),
        },
        _rnn,
        lambda net, pooled: net.apply("reduce_mean", pooled),
        batch_size=128,
        learning_rate=0.1,
    ),
)
