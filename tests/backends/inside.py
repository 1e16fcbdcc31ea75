"""Tests that must hold a framework's own tensors. Their bodies run in a worker, not in pytest's process."""

import functools
import tempfile
from pathlib import Path

import numpy as np

from mlbench.core import backends
from mlbench.worker import Graph, Job, Node, Settings, Tensor
from mlbench.worker.process.channel import named
from mlbench.worker.process.session import prepare
from tests import harness

SHAPE = (2, 3, 4, 1)
# Operators that could answer with their input's memory: arguments, and the outputs' shapes.
VIEWS = {
    "reshape": ({"shape": (6, 4)}, [(6, 4)]),
    "squeeze": ({"axis": (3,)}, [(2, 3, 4)]),
    "transpose": ({"perm": (2, 0, 1, 3)}, [(4, 2, 3, 1)]),
    "slice": ({"axes": (0,), "starts": (0,), "ends": (1,)}, [(1, 3, 4, 1)]),
    "split": ({"sizes": (1, 2), "axis": 1}, [(2, 1, 4, 1), (2, 2, 4, 1)]),
}
IDENTITIES = [
    ("assign", {}),
    ("reshape", {"shape": SHAPE}),
    ("transpose", {"perm": (0, 1, 2, 3)}),
    ("slice", {"axes": (0,), "starts": (0,), "ends": (2,)}),
    ("split", {"sizes": (2,), "axis": 0}),
    ("expand", {"repeats": (1, 1, 1, 1)}),
    ("cast", {"to": "float32"}),
    ("concat", {"axis": 0}),
]


def inside(backend, **settings):
    """Run the test in a process forked from one that has imported what the backend preloads."""

    def decorate(body):
        @functools.wraps(body)
        def test(**parameters):
            name = f"tests.backends.{Path(body.__code__.co_filename).stem}:{body.__name__}"
            payload = {
                "test": name,
                "parameters": parameters,
                "folder": tempfile.mkdtemp(dir=harness.pool().scratch),
            }
            harness.call_beside(Settings(backend, **settings), f"{__name__}:run", payload)

        return test

    return decorate


def run(payload):
    # The pool removes its scratch folder, and with it whatever the test leaves there.
    tempfile.tempdir = payload["folder"]
    named(payload["test"]).__wrapped__(**payload["parameters"])


def start(backend, graph=None, **settings):
    """A runtime whose job holds seeded values for the graph's inputs."""
    folder = tempfile.mkdtemp()
    arrays = {tensor.name: f"{folder}/{tensor.name}.npy" for tensor in (graph.inputs if graph else ())}
    for tensor in graph.inputs if graph else ():
        np.save(arrays[tensor.name], np.random.default_rng(0).normal(size=tensor.shape).astype(tensor.dtype))
    job = Job("graph", Settings(backend, threads=1, **settings), folder, graph, arrays=arrays)
    return backends.backend(backend).start(job)


def program(backend, graph, **settings):
    return prepare(start(backend, graph, **settings))


def single(op, args, inputs, outputs, copy=False):
    """A graph of one node, from the shapes of its inputs and outputs."""
    return beside([(op, args, outputs)], inputs, copy)


def beside(calls, inputs, copy):
    """A graph whose nodes all take the same inputs and give outputs."""
    inputs = tuple(Tensor(f"x{index}", shape, "float32") for index, shape in enumerate(inputs))
    nodes = []
    for number, (op, args, shapes) in enumerate(calls):
        outputs = tuple(Tensor(f"y{number}.{index}", shape, "float32") for index, shape in enumerate(shapes))
        nodes.append(Node(op, inputs, outputs, args, copy=copy))
    return Graph(inputs, tuple(nodes), tuple(tensor for node in nodes for tensor in node.outputs))


def views():
    return beside([(op, *rest) for op, rest in VIEWS.items()], [SHAPE], copy=False)


def copies():
    calls = [(op, *rest) for op, rest in VIEWS.items()] + [(op, args, [SHAPE]) for op, args in IDENTITIES]
    return beside(calls, [SHAPE], copy=True)
