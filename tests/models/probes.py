"""Questions that need a framework's own objects, and so are answered in a worker."""

import inspect
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from mlbench.core import backends
from mlbench.worker import Job, Node, Settings, Tensor
from mlbench.worker.optimizers import OPTIMIZERS
from mlbench.worker.process.session import prepare
from mlbench.worker.program import leaves
from tests import harness


def ask(backend, question, graph=None, settings=(), **arguments):
    plugin, folder = backends.backend(backend), tempfile.mkdtemp(dir=harness.pool().scratch)
    chosen = Settings(
        backend,
        **{
            "compile": plugin.compile[0],
            "threads": 1,
            "mode": "train",
            "optimizer": "momentum",
            **dict(settings),
        },
    )
    job = Job("graph", chosen, folder, graph)
    for number, tensor in enumerate(graph.inputs if graph else ()):
        job.arrays[tensor.name] = f"{folder}/{number}.npy"
        values = np.random.default_rng(number).uniform(size=tensor.shape)
        np.save(job.arrays[tensor.name], values.astype(tensor.dtype))
    payload = {"question": question, "job": job, "arguments": arguments}
    return harness.call_beside(chosen, f"{__name__}:answer", payload)


def answer(payload):
    job = payload["job"]
    return globals()[payload["question"]](
        backends.backend(job.settings.backend).start(job), **payload["arguments"]
    )


def supplied(runtime, gradients):
    """For each optimizer, twice over: the weights after each step, from zeros."""
    # The gradient of this loss is its data.
    row = Tensor("row", (1, len(gradients[0])), "float32")
    transposed = {"transpose_x": False, "transpose_y": True}
    total = runtime.native(Node("matmul", (row, row), (Tensor("total", (1, 1), "float32"),), transposed))
    batches = [runtime.put(np.float32([step]), "float32") for step in gradients]
    found = {}
    for name, optimizer in OPTIMIZERS.items():
        zeros = runtime.put(np.zeros((1, len(gradients[0])), np.float32), "float32")
        part = runtime.backend.part("training")
        trainer = part.trainer(runtime, lambda w, g: total(w, g)[0, 0], [zeros], batches[:1], optimizer)
        found[name] = [[], []]
        for history in found[name]:
            for batch in batches:
                trainer.call(batch)
                history.append(runtime.get(trainer.weights()[0])[0].tolist())
            trainer.reset()
    return found


def with_native(runtime, arrays, native, options):
    """The evidence of a PyTorch trainer that has been given another class of torch.optim."""
    import torch

    from mlbench_torch import training

    for name, values in arrays.items():
        path = runtime.job.arrays[name]
        np.save(path, np.array(values, np.load(path).dtype))
    training._native = lambda _, weights, sparse: getattr(torch.optim, native)(weights, **options)
    program = prepare(runtime)
    return {name: array.tolist() for name, array in program.evidence(program.call(*program.args)).items()}


def compiled_text(runtime):
    """The optimised XLA program of the timed call."""
    program = prepare(runtime)
    function = inspect.getclosurevars(program.call).nonlocals["compiled"]
    if runtime.backend.name == "tf":
        return function.experimental_get_compiler_ir(*program.args)(stage="optimized_hlo")
    return function.lower(*program.args).compile().as_text()


def kernels(runtime):
    """The events of one call of a TensorFlow graph, which name each kernel that ran."""
    import tensorflow as tf
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    program = prepare(runtime)
    program.call(*program.args)
    with tf.profiler.experimental.Profile(runtime.job.folder):
        program.call(*program.args)
    (path,) = Path(runtime.job.folder).rglob("*.xplane.pb")
    space = xplane_pb2.XSpace.FromString(path.read_bytes())
    return [
        p.event_metadata[e.metadata_id].name for p in space.planes for line in p.lines for e in line.events
    ]


def partitions(runtime):
    """For each device, the types of the nodes that TensorFlow gave it."""
    from tensorflow.python.eager import context

    program = prepare(runtime)
    with context.collect_graphs(optimized=True) as graphs:
        program.call(*program.args)
    found = {}
    for node in graphs[0].node:
        found.setdefault(node.device.rpartition("device:")[2], []).append(node.op)
    return found


def state_devices(runtime):
    """Where JAX holds each device's weights and slots after a step."""
    program = prepare(runtime)
    _, states = program.call(*program.args)
    return [sorted({device.id for leaf in leaves(state) for device in leaf.devices()}) for state in states]


def second_loss(runtime, devices):
    """The loss of PyTorch's second step, with its shards on so many devices that are all the CPU."""
    runtime.devices *= devices
    runtime.settings = replace(runtime.settings, shards=devices)
    program = prepare(runtime)
    program.call(*program.args)
    return program.call(*program.args).item()
