"""The models that a task trains. Each is a graph from a batch of a data set's rows to its logits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mlbench.graphs.models import MODELS, recurrent
from mlbench.graphs.models.network import Draw, Network, cross_entropy
from mlbench.graphs.models.record import Model, layer_count
from mlbench.graphs.operators.arguments import Argument, choice, count, listed, positive, reader, word
from mlbench.kinds.task import datasets
from mlbench.kinds.task.columns import DECIMAL_MARKS
from mlbench.kinds.task.datasets import Dataset
from mlbench.kinds.task.table import Table
from mlbench.worker import Graph, Tensor

Args = Mapping[str, Any]

BATCH_SIZE = 32
# Rows come batch first, and the recurrent operator takes them time first.
SWAP = (1, 0, 2)


@dataclass(frozen=True)
class Learner:
    # Its `build` takes the batch size, the data's sizes and all the arguments.
    model: Model
    # The arguments that only say how to read a file.
    reading: tuple[str, ...]
    read: Callable[[Table, Args], Dataset]
    generate: Callable[[int], Dataset]
    # By optimizer. The rates of `mode=train` are too small to learn anything in a short run.
    learning_rates: Mapping[str, float]

    def graph(
        self, args: Args, sizes: Mapping[str, int], rows: int, dtype: str, loss: bool
    ) -> tuple[Graph, Mapping[str, Draw]]:
        """The graph of the logits, or of the `loss`, with the weights first; and how to draw those."""
        net = Network(dtype, training=loss)
        output = self.model.build(net, rows, sizes, args)
        if loss:
            with net.scope("loss"):
                output = self.model.loss(net, output)
        graph = net.finish([output])
        inputs = sorted(graph.inputs, key=lambda tensor: tensor.name not in graph.weights)
        return replace(graph, inputs=tuple(inputs)), net.draws


def _mlp(net: Network, batch: int, sizes: Mapping[str, int], args: Args) -> Tensor:
    return MODELS["mlp"].build(net, batch, **sizes, hidden_size=args["hidden_size"], layers=args["layers"])


def _encoder_decoder(net: Network, batch: int, sizes: Mapping[str, int], args: Args) -> Tensor:
    """The decoder starts from the encoder's last state, and is given the true previous token."""

    def embedded(name: str, steps: int, tokens: int) -> Tensor:
        table = net.parameter(f"{name}_embedding", [tokens, args["embedding_size"]])
        vectors = net.apply("embedding", table, net.data(name, [batch, steps], "int32"))
        return net.apply("transpose", vectors, perm=SWAP)

    source = embedded("source", sizes["source_steps"], sizes["source_tokens"])
    lengths = net.data("lengths", [batch], "int32")
    _, state = recurrent.layer(net, "encoder", source, args["hidden_size"], "gru", lengths=lengths)
    previous = embedded("previous", sizes["target_steps"], sizes["target_tokens"])
    decoded, _ = recurrent.layer(net, "decoder", previous, args["hidden_size"], "gru", h0=state)
    return net.dense("head", net.apply("transpose", decoded, perm=SWAP), sizes["target_tokens"])


def _sequence_loss(net: Network, logits: Tensor) -> Tensor:
    """Cross-entropy, summed over each target's tokens and its end, and averaged over rows."""
    labels, mask = net.data("labels", logits.shape[:-1], "int32"), net.data("mask", logits.shape[:-1])
    each = net.apply("elementwise_mul", net.apply("softmax_with_cross_entropy", logits, labels), mask)
    return net.apply("reduce_mean", net.apply("reduce_sum", each, axis=1))


_path = reader(lambda value: isinstance(value, str) and value.strip(), "give the path of a CSV file")
# pandas names columns 0, 1, 2, which YAML reads as numbers.
_column = reader(
    lambda value: type(value) in (str, int) and str(value).strip(), "give a column's name, in quotes", str
)
_accuracy = reader(
    lambda value: type(value) in (int, float) and 0 < value <= 1,
    "give an accuracy above 0 and up to 1, such as 0.95",
    float,
)

COMMON = {
    "model": choice("mlp", "encoder_decoder"),
    "data": Argument(_path, None),
    "target": Argument(_accuracy, 0.95),
    "max_epochs": count(100),
    "learning_rate": Argument(positive, None),
    "hidden_size": count(64),
}

_MLP = Model(
    "mlp",
    "Classifies rows of numbers.",
    {
        **COMMON,
        "layers": layer_count(2),
        "label": Argument(_column, "label"),
        "ignore": Argument(lambda value: tuple(map(_column, listed(value))), ()),
        "decimal": Argument(word(*DECIMAL_MARKS), None),
    },
    _mlp,
    cross_entropy,
)
_ENCODER_DECODER = Model(
    "encoder_decoder",
    "Turns one sequence of tokens into another, with two GRUs.",
    {
        **COMMON,
        "embedding_size": count(16),
        "source": Argument(_column, "source"),
        "label": Argument(_column, "target"),
    },
    _encoder_decoder,
    _sequence_loss,
)

LEARNERS = {
    _MLP.name: Learner(
        _MLP,
        ("label", "ignore", "decimal"),
        lambda table, args: datasets.read_features(table, args["label"], args["ignore"], args["decimal"]),
        datasets.clusters,
        {"sgd": 0.05, "momentum": 0.01, "adam": 0.001, "adamw": 0.001, "rmsprop": 0.001, "adadelta": 1.0},
    ),
    _ENCODER_DECODER.name: Learner(
        _ENCODER_DECODER,
        ("source", "label"),
        lambda table, args: datasets.read_pairs(table, args["source"], args["label"]),
        datasets.reversals,
        {"sgd": 0.2, "momentum": 0.05, "adam": 0.005, "adamw": 0.005, "rmsprop": 0.005, "adadelta": 1.0},
    ),
}
