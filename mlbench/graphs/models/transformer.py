"""One encoder block, normalised after each residual sum as in BERT."""

from mlbench.errors import Invalid
from mlbench.graphs import losses
from mlbench.graphs.models.network import RELU_GAIN, Network
from mlbench.graphs.models.record import Model
from mlbench.graphs.operators.arguments import count
from mlbench.worker import Tensor

# Between (batch, time, heads, depth) and (batch, heads, time, depth).
SWAP = (0, 2, 1, 3)


def _encoder(
    net: Network, batch: int, timesteps: int, hidden_size: int, heads: int, expansion: int
) -> Tensor:
    if hidden_size % heads:
        raise Invalid(
            "args.heads", f"{heads} does not divide the hidden_size, {hidden_size}; give a number that does"
        )
    x = net.data("x", [batch, timesteps, hidden_size])

    def projected(name: str) -> Tensor:
        y = net.dense(name, x, hidden_size)
        y = net.apply("reshape", y, shape=[batch, timesteps, heads, hidden_size // heads])
        return net.apply("transpose", y, perm=SWAP)

    with net.scope("attention"):
        y = net.apply("attention", projected("query"), projected("key"), projected("value"))
        y = net.apply("reshape", net.apply("transpose", y, perm=SWAP), shape=x.shape)
        y = net.apply("elementwise_add", x, net.dense("output", y, hidden_size))
        attended = net.norm("norm", "layer_norm", y, hidden_size)
    with net.scope("feed_forward"):
        y = net.apply("gelu", net.dense("up", attended, expansion * hidden_size, RELU_GAIN))
        y = net.apply("elementwise_add", attended, net.dense("down", y, hidden_size))
        return net.norm("norm", "layer_norm", y, hidden_size)


MODELS = (
    Model(
        "transformer",
        "One encoder block: self-attention and a GELU feed-forward layer, each with a layer norm.",
        {
            "timesteps": count(128),
            "hidden_size": count(256, least=2),
            "heads": count(4),
            "expansion": count(4),
        },
        _encoder,
        losses.mean_squared_error,
        batch_size=8,
    ),
)
