"""Planning a run to a target accuracy."""

import functools
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlbench.checking.references.task import TaskReference
from mlbench.checking.truth import Truth
from mlbench.core import backends
from mlbench.core.plan import Definition, Frozen
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid, unknown
from mlbench.graphs import rnn_impl, work
from mlbench.graphs.models.network import Draw
from mlbench.kinds.base import ANOTHER_WORKLOAD, ANY, Kind, Work
from mlbench.kinds.shared.graph_kind import lacking_operators
from mlbench.kinds.task import TaskSpec, table
from mlbench.kinds.task.datasets import Dataset, split_sizes
from mlbench.kinds.task.models import BATCH_SIZE, LEARNERS, Learner
from mlbench.worker import Backend, Failure, Graph, Job, Settings, parts, values
from mlbench.worker.optimizers import chosen_optimizer
from mlbench.worker.parts.training import TrainingPart

TASKS = ("time_to_accuracy",)


class Facts(Frozen):
    """What planning learnt from the data. They are a definition's `options`."""

    # As written. `args` has only the file's name, since it goes into ids.
    path: str | None
    checksum: str | None
    rows: int
    sizes: dict[str, int]


class Training:
    """A resolved definition, under the settings with which it trains."""

    def __init__(self, definition: Definition, settings: Settings) -> None:
        self.learner, self.facts = _learner(definition.args), Facts.model_validate(definition.options)
        self.args = self.learner.model.read(definition.args)
        self.counts = split_sizes(self.facts.rows)
        self.batch_size = settings.batch_size or min(BATCH_SIZE, self.counts["train"])
        self.settings = replace(settings, mode="train")
        self.loss, self.draws = self._graph(self.batch_size, loss=True)

    def logits(self, rows: int) -> Graph:
        return self._graph(rows, loss=False)[0]

    def _graph(self, rows: int, loss: bool) -> tuple[Graph, Mapping[str, Draw]]:
        return _built(json.dumps([self.args, self.facts.sizes]), rows, self.settings.dtype, loss)

    @property
    def learning_rate(self) -> float:
        """The rate where the setting gives none."""
        return self.args["learning_rate"] or self.learner.learning_rates[self.settings.optimizer]

    def details(self, dataset: Dataset) -> dict[str, str]:
        rows = ", ".join(f"{count} {split}" for split, count in self.counts.items())
        sizes = ", ".join(f"{name} {size}" for name, size in dataset.sizes.items())
        found = {"data": f"{self.args['data'] or 'generated'}; rows: {rows}; {sizes}"}
        return found | ({"columns left out": ", ".join(dataset.left_out)} if dataset.left_out else {})


class Task(Kind):
    key = "task"
    help = "A whole run, such as training to a target."
    whole_run = True
    # A task always trains, and its record says so. `infer` is what `mode` is when nobody has set it.
    applied_settings = {**dict.fromkeys(("compile", "dtype", "rnn_impl"), ANY), "mode": ("infer", "train")}

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if written.target not in TASKS:
            raise Invalid("task", unknown("task", written.target, TASKS))
        if written.inputs:
            raise Invalid("inputs", "a task takes its inputs from args.data; remove `inputs`")
        learner = _learner(written.args)
        args = learner.model.read(written.args)
        if len({args["learning_rate"], settings.learning_rate} - {None}) > 1:
            problem = f"it is {args['learning_rate']}, but learning_rate={settings.learning_rate}"
            raise Invalid("args.learning_rate", f"{problem}; give only one of them")
        # In one spelling, and without what is at its default.
        given = {
            name: value for name, value in args.items() if value != learner.model.arguments[name].default
        }
        path = args["data"]
        if path:
            given["data"] = Path(path).name
        elif idle := [name for name in learner.reading if name in given]:
            raise Invalid(
                f"args.{idle[0]}",
                "this argument is for reading a CSV file, but args.data names none; give a file, "
                "or remove the argument",
            )
        dataset = _dataset(args, path, Path, settings.seed)
        training_rows = split_sizes(dataset.rows)["train"]
        if (settings.batch_size or 0) > training_rows:
            problem = f"batch_size={settings.batch_size} is more than the {training_rows} training rows"
            raise Invalid("args.data" if path else "task", f"{problem}; use a smaller batch_size")
        facts = Facts(path=path, checksum=path and dataset.checksum(), rows=dataset.rows, sizes=dataset.sizes)
        as_json = json.loads(json.dumps({"model": args["model"], **given}))
        return written.model_copy(update={"args": as_json, "options": facts.model_dump()})

    def takes(self, written: Definition, argument: str) -> bool:
        return argument in _learner(written.args).model.arguments

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        recurrent = rnn_impl.layers(Training(definition, settings).loss)
        return ["batch_size", "optimizer", *(["rnn_impl"] if recurrent else [])]

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        return (
            None if (rival.args, rival.options) == (definition.args, definition.options) else ANOTHER_WORKLOAD
        )

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if "train" not in backend.modes or not parts.has(backend, TrainingPart):
            return f"the {backend.name} backend cannot train a task; use tf, jax, torch or paddle"
        training = Training(definition, settings)
        return lacking_operators(training.loss, backend) or rnn_impl.refusal(
            training.loss, training.settings, backend
        )

    def work(self, definition: Definition, settings: Settings) -> Work:
        """How many steps a run takes is not known beforehand, so it has no FLOPs and no items."""
        loss = Training(definition, settings).loss
        return Work(memory=work.memory(loss, backward=True) + work.state_bytes(loss, settings.optimizer))

    def files(self, definition: Definition) -> dict[str, bool]:
        path = Facts(**definition.options).path
        return {path: False} if path else {}

    def identity(self, definition: Definition) -> object:
        """Other data is another workload, even under the same name."""
        return [definition.target, Facts(**definition.options).checksum]

    def arrays(self, definition: Definition, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
        training = Training(definition, settings)
        for tensor in training.loss.inputs[: len(training.loss.weights)]:
            name, draw = tensor.name, training.draws[tensor.name]
            yield name, values.draw(settings.seed, name, tensor.shape, tensor.dtype, draw.bounds, draw.scale)

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        training = Training(definition, workspace.settings)
        settings, path = training.settings, training.facts.path
        dataset = _dataset(training.args, path, workspace.locate, settings.seed)
        if path and dataset.checksum() != training.facts.checksum:
            raise Failure(f"{path} has changed since the sweep was planned; start it again")
        for split, arrays in dataset.splits(settings.seed, settings.dtype).items():
            np.savez(workspace.folder / f"{split}.npz", allow_pickle=False, **arrays)
        backend = backends.backend(settings.backend)
        graphs = (training.loss, training.logits(training.batch_size))
        loss, model = (rnn_impl.applied(graph, settings, backend) for graph in graphs)
        spec = TaskSpec(
            model, training.args["target"], training.args["max_epochs"], training.details(dataset)
        )
        job = workspace.job("task", graph=loss, spec=spec, learning_rate=training.learning_rate)
        return replace(job, settings=settings)

    def truth(self, definition: Definition, settings: Settings) -> Truth:
        training = Training(definition, settings)
        optimizer = chosen_optimizer(settings, training.learning_rate)
        return TaskReference(
            training.loss, training.logits, training.batch_size, optimizer, training.args["target"]
        )


@functools.lru_cache(maxsize=16)
def _built(args_and_sizes: str, rows: int, dtype: str, loss: bool) -> tuple[Graph, Mapping[str, Draw]]:
    """Planning asks for a graph many times."""
    args, sizes = json.loads(args_and_sizes)
    return LEARNERS[args["model"]].graph(args, sizes, rows, dtype, loss)


def _learner(args: Mapping[str, Any]) -> Learner:
    name = args.get("model") or "mlp"
    if str(name).lower() not in LEARNERS:
        raise Invalid("args.model", unknown("model", name, LEARNERS))
    return LEARNERS[name.lower()]


def _dataset(args: Mapping[str, Any], path: str | None, locate: Callable[[str], Path], seed: int) -> Dataset:
    learner = LEARNERS[args["model"]]
    if path is None:
        return learner.generate(seed)
    file = locate(path).absolute()
    state = (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None
    return _read(args["model"], file, path, state, **{name: args[name] for name in learner.reading})


@functools.lru_cache(maxsize=4)
def _read(model: str, file: Path, name: str, state: object, **reading: Any) -> Dataset:
    """Once for all the cases of a sweep, unless the file's `state` changes."""
    return LEARNERS[model].read(table.read(file, name, reading["label"]), reading)


KIND = Task()
