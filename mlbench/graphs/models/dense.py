"""Models made of dense layers."""

from mlbench.graphs.models.network import RELU_GAIN, Network, cross_entropy
from mlbench.graphs.models.record import Model, layer_count
from mlbench.graphs.operators.arguments import count
from mlbench.worker import Tensor


def _mlp(net: Network, batch: int, input_size: int, hidden_size: int, layers: int, classes: int) -> Tensor:
    x = net.data("x", [batch, input_size])
    for layer in range(layers):
        with net.scope(f"layer{layer}"):
            x = net.apply("relu", net.dense("", x, hidden_size, RELU_GAIN))
    return net.dense("head", x, classes)


def _chain(net: Network, batch: int, hidden_size: int, depth: int) -> Tensor:
    x = net.data("x", [batch, hidden_size], bounds=(-1, 1))
    for layer in range(depth):
        x = net.dense(f"layer{layer}", x, hidden_size)
    return x


MODELS = (
    Model(
        "mlp",
        "Dense layers with ReLUs, and a classifier.",
        {
            "input_size": count(784),
            "hidden_size": count(512),
            "layers": layer_count(2),
            "classes": count(10, least=2),
        },
        _mlp,
        cross_entropy,
        batch_size=64,
    ),
    Model(
        "multi_shard",
        "A chain of equal dense layers with no activation, to be split with shards=N.",
        {"hidden_size": count(128, least=2), "depth": layer_count(4)},
        _chain,
        cross_entropy,
    ),
)
