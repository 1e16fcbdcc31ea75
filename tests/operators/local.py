"""A benchmark's graph, inputs, reference and oracle, in the test's own process."""

from mlbench.kinds import kind
from mlbench.worker import Settings
from mlbench.workloads import oracle
from mlbench.workloads.reference import evaluate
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
        self.kind = kind(written.kind)
        self.definition = self.kind.resolve(written, self.settings)
        self.graph = self.kind.graph(self.definition, self.settings, self.settings.dtype)

    @property
    def arrays(self):
        return dict(self.kind.arrays(self.definition, self.settings))

    def outputs(self):
        return evaluate(self.graph, self.arrays)

    def oracle(self):
        return oracle.oracle(self.graph, self.arrays, self.settings, self.definition.tolerance)

    def work(self):
        return self.kind.work(self.definition, self.settings)
