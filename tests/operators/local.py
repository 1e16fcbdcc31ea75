"""A benchmark's graph, inputs, reference and oracle, in the test's own process."""

from types import SimpleNamespace

from mlbench.checking.references import graph_outputs
from mlbench.graphs.reference import evaluate
from mlbench.kinds.registry import kind_of
from mlbench.worker import Settings
from tests.harness import definition


def chain(inputs, *nodes):
    """A `graph` benchmark from nodes written (op, "in names", "out names") or with arguments after them."""
    written = [
        {"op": op, "in": taken.split(), "out": given.split(), "args": dict(*args)}
        for op, taken, given, *args in nodes
    ]
    return definition(written, inputs, kind="graph")


class Local:
    def __init__(self, written, **settings):
        self.settings = Settings("numpy", **settings)
        self.kind = kind_of(written)
        self.definition = self.kind.resolve(written, self.settings)
        self.graph = self.kind.graph(self.definition, self.settings, self.settings.dtype)

    @property
    def arrays(self):
        return dict(self.kind.arrays(self.definition, self.settings))

    def outputs(self):
        return evaluate(self.graph, self.arrays)

    def oracle(self):
        return graph_outputs.oracle(self.graph, self.arrays, self.settings, self.definition.tolerance)

    def truth(self):
        workspace = SimpleNamespace(settings=self.settings, load=self.arrays.get)
        return self.kind.truth(self.definition, self.settings).oracle(workspace, None)

    def work(self):
        return self.kind.work(self.definition, self.settings)
