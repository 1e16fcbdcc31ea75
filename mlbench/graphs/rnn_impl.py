"""Choosing how a backend runs a graph's recurrent layers."""

from dataclasses import replace

from mlbench.worker import Backend, Graph, Settings, Unsupported, parts, recurrence
from mlbench.worker.parts.rnn_impls import RnnImplsPart


def layers(graph: Graph) -> list[recurrence.Layer]:
    return [recurrence.Layer.of(node) for node in graph.nodes if node.op in recurrence.OPERATORS]


def refusal(graph: Graph, settings: Settings, backend: Backend) -> str | None:
    """Why the backend cannot run the graph's recurrent layers as asked."""
    if not layers(graph):
        return None
    if not parts.has(backend, RnnImplsPart):
        return f"{backend.name} has no rnn_impl setting; leave it unset" if settings.rnn_impl else None
    offers = _offers(graph, settings, backend)
    had = [impl for impl, reason in offers.items() if reason is None]
    if not had:
        return offers[settings.rnn_impl] if settings.rnn_impl else next(iter(offers.values()))
    if settings.rnn_impl and settings.rnn_impl not in had:
        return f"{offers[settings.rnn_impl]}; use rnn_impl={' or '.join(had)}"
    return None


def applied(graph: Graph, settings: Settings, backend: Backend) -> Graph:
    """The graph for a worker: each recurrent node names the `rnn_impl` asked for, or else the best."""
    if reason := refusal(graph, settings, backend):
        raise Unsupported(reason)
    if not (layers(graph) and parts.has(backend, RnnImplsPart)):
        return graph
    best = next(impl for impl, reason in _offers(graph, settings, backend).items() if reason is None)
    chosen = {"rnn_impl": settings.rnn_impl or best}
    nodes = (replace(n, args=n.args | chosen) if n.op in recurrence.OPERATORS else n for n in graph.nodes)
    return replace(graph, nodes=tuple(nodes))


def _offers(graph: Graph, settings: Settings, backend: Backend) -> dict[str, str | None]:
    """Why each implementation is unavailable, or None. A record names one, so all layers need it."""
    found: dict[str, str | None] = {}
    for layer in layers(graph):
        for impl, reason in parts.load(backend, RnnImplsPart).offers(layer, settings).items():
            found[impl] = found.get(impl) or reason
    return found
