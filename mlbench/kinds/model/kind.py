"""Planning a shipped model."""

import functools
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from mlbench.core.plan import Definition
from mlbench.errors import Invalid
from mlbench.graphs.models import MODELS, model
from mlbench.graphs.models.network import Draw, Network
from mlbench.graphs.operators.arguments import one_spelling
from mlbench.kinds.base import ANOTHER_WORKLOAD, Work
from mlbench.kinds.shared.graph_kind import WITH_LOSS, GraphKind
from mlbench.worker import Graph, Settings, values
from mlbench.worker.optimizers import OPTIMIZERS


class ShippedModel(GraphKind):
    key = "model"
    help = "A shipped model. `mlbench list models` shows them."

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        record = model(written.target)
        if written.inputs:
            problem = f"a model makes its own inputs; set batch_size, or the args of {record.signature}"
            raise Invalid("inputs", problem)
        definition = written.model_copy(update={"args": one_spelling(written.args)})
        record.read(definition.args)
        self.outline(definition, settings)
        return definition

    def takes(self, written: Definition, argument: str) -> bool:
        known = isinstance(written.target, str) and written.target in MODELS
        return known and argument in MODELS[written.name].arguments

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        read = MODELS[definition.name].read
        same = rival.target == definition.target and read(rival.args) == read(definition.args)
        return None if same else ANOTHER_WORKLOAD

    def graph(self, definition: Definition, settings: Settings, dtype: str) -> Graph:
        return _network(definition, settings, dtype)[0]

    def complete(self, graph: Graph, settings: Settings) -> Graph:
        return graph

    def learning_rate(self, definition: Definition, settings: Settings) -> float | None:
        """An adaptive optimizer, which has an epsilon, keeps its own rate."""
        return None if OPTIMIZERS[settings.optimizer].epsilon else MODELS[definition.name].learning_rate

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        return ["batch_size", *super().uses(definition, settings)]

    def work(self, definition: Definition, settings: Settings) -> Work:
        return replace(super().work(definition, settings), items=_batch_size(definition, settings))

    def data(self, definition: Definition, settings: Settings) -> Collection[str]:
        graph = _network(definition, settings, settings.dtype)[0]
        return [tensor.name for tensor in graph.inputs if tensor.name not in graph.weights]

    def arrays(self, definition: Definition, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
        graph, draws = _network(definition, settings, settings.dtype)
        for tensor in graph.inputs:
            draw = draws.get(tensor.name, Draw())
            yield (
                tensor.name,
                values.draw(settings.seed, tensor.name, tensor.shape, tensor.dtype, draw.bounds, draw.scale),
            )


def _batch_size(definition: Definition, settings: Settings) -> int:
    return settings.batch_size or MODELS[definition.name].batch_size


def _network(definition: Definition, settings: Settings, dtype: str) -> tuple[Graph, Mapping[str, Draw]]:
    args = json.dumps(definition.args, sort_keys=True)
    batch_size = _batch_size(definition, settings)
    return _built(definition.name, args, batch_size, settings.mode, dtype, settings.view)


@functools.lru_cache(maxsize=64)
def _built(
    name: str, args: str, batch_size: int, mode: str, dtype: str, view: bool
) -> tuple[Graph, Mapping[str, Draw]]:
    record, net = MODELS[name], Network(dtype, training=mode in ("grad", "train"))
    output = record.build(net, batch_size, **record.read(json.loads(args)))
    if mode in WITH_LOSS:
        with net.scope("loss"):
            output = record.loss(net, output)
    return net.finish([output], view), net.draws


KIND = ShippedModel()
