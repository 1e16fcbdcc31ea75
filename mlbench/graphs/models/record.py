"""What mlbench knows about one model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from mlbench.graphs.models.network import Network
from mlbench.graphs.operators.arguments import Argument, WithArguments, reader, whole
from mlbench.worker import Tensor

# Planning builds every layer, several times over. This many take it seconds.
MOST_LAYERS = 10_000


def layer_count(default: int) -> Argument:
    few = reader(lambda value: value <= MOST_LAYERS, f"give {MOST_LAYERS} or fewer")
    return Argument(lambda value: few(whole(1)(value)), default)


@dataclass(frozen=True)
class Model(WithArguments):
    name: str
    summary: str
    arguments: Mapping[str, Argument]
    # build(network, batch_size, **arguments) gives the output, or raises Invalid.
    build: Callable[..., Tensor]
    # loss(network, output) gives a scalar, and adds the labels or targets that it needs.
    loss: Callable[[Network, Tensor], Tensor]
    # Used if the `batch_size` setting is unset.
    batch_size: int = 1
    # It replaces the rate of sgd and momentum. The other optimizers scale their steps themselves.
    learning_rate: float | None = None
    # A model makes its own inputs.
    inputs = ()
