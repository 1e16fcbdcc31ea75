"""`task`: a whole run. There is one, `time_to_accuracy`."""

import functools
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlbench import backends
from mlbench.cases import Definition, Frozen
from mlbench.checking.verdict import Oracle
from mlbench.errors import Invalid, unknown
from mlbench.kinds.base import ANOTHER_WORKLOAD, Kind, Trial, Work
from mlbench.kinds.shared.graph_backed import lacking_operators
from mlbench.worker import Backend, Graph, Job, Settings, values
from mlbench.worker.kinds.task import SPLITS, load
from mlbench.worker.optimizers import OPTIMIZERS, Optimizer
from mlbench.worker.outcomes import Failure
from mlbench.workloads import rnn_impl, training_oracle, work
from mlbench.workloads.tasks import table
from mlbench.workloads.tasks.datasets import Dataset, split_sizes
from mlbench.workloads.tasks.judging import Judge
from mlbench.workloads.tasks.models import BATCH_SIZE, LEARNERS, Learner

TASKS = ("time_to_accuracy",)
# A task always trains, and its record says so. `infer` is what `mode` is when nobody has set it.
MODES = ("infer", "train")
NOT_APPLIED = ("shards", "batches_per_step", "loop", "cache")


class Facts(Frozen):
    """What planning learnt from the data. They are a definition's `options`."""

    # As written. `args` has only the file's name, since it goes into ids.
    path: str | None
    checksum: str | None
    rows: int
    sizes: dict[str, int]


class Run:
    """A resolved definition, under the settings with which it trains."""

    def __init__(self, definition: Definition, settings: Settings) -> None:
        self.learner, self.facts = _learner(definition.args), Facts.model_validate(definition.options)
        self.args = self.learner.model.read(definition.args)
        self.counts = split_sizes(self.facts.rows)
        self.batch_size = settings.batch_size or min(BATCH_SIZE, self.counts["train"])
        self.settings = replace(settings, mode="train")
        self.loss, self.draws = self.learner.graph(
            self.args, self.facts.sizes, self.batch_size, settings.dtype, loss=True
        )

    def logits(self, rows: int) -> Graph:
        return self.learner.graph(self.args, self.facts.sizes, rows, self.settings.dtype, loss=False)[0]

    def optimizer(self) -> Optimizer:
        name = self.settings.optimizer
        rate = self.args["learning_rate"] or self.learner.learning_rates[name]
        return replace(OPTIMIZERS[name], learning_rate=rate)

    def details(self, dataset: Dataset) -> dict[str, str]:
        rows = ", ".join(f"{count} {split}" for split, count in self.counts.items())
        sizes = ", ".join(f"{name} {size}" for name, size in dataset.sizes.items())
        found = {"data": f"{self.args['data'] or 'generated'}; rows: {rows}; {sizes}"}
        return found | ({"columns left out": ", ".join(dataset.left_out)} if dataset.left_out else {})


class Task(Kind):
    whole_run = True

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if written.target not in TASKS:
            raise Invalid("task", unknown("task", written.target, TASKS))
        if written.inputs:
            raise Invalid("inputs", "a task takes its inputs from args.data; remove `inputs`")
        learner = _learner(written.args)
        args = learner.model.read(written.args)
        # In one spelling, and without what is at its default.
        given = {
            name: value for name, value in args.items() if value != learner.model.arguments[name].default
        }
        path = args["data"]
        if path:
            given["data"] = Path(path).name
        elif idle := [name for name in learner.reading if name in given]:
            raise Invalid(f"args.{idle[0]}", "this says how to read a file, but args.data names none")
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
        recurrent = rnn_impl.layers(Run(definition, settings).loss)
        return ["batch_size", "optimizer", *(["rnn_impl"] if recurrent else [])]

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        return (
            None if (rival.args, rival.options) == (definition.args, definition.options) else ANOTHER_WORKLOAD
        )

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if settings.mode not in MODES:
            return f"a task trains, and has no mode={settings.mode}; leave mode at its default"
        if "train" not in backend.modes or not backend.has_part("training"):
            return f"the {backend.name} backend cannot train a task; use another backend"
        for key in NOT_APPLIED:
            if (value := getattr(settings, key)) != getattr(Settings(backend.name), key):
                return f"a task has no {key}={value}; leave {key} at its default"
        run = Run(definition, settings)
        return lacking_operators(run.loss, backend) or rnn_impl.refusal(run.loss, run.settings, backend)

    def work(self, definition: Definition, settings: Settings) -> Work:
        """How many steps a run takes is not known beforehand, so it has no FLOPs and no items."""
        loss = Run(definition, settings).loss
        return Work(memory=work.memory(loss, backward=True) + work.state_bytes(loss, settings.optimizer))

    def files(self, definition: Definition) -> dict[str, bool]:
        path = definition.options["path"]
        return {path: False} if path else {}

    def identity(self, definition: Definition) -> Any:
        """Other data is another workload, even under the same name."""
        return [definition.target, definition.options["checksum"]]

    def arrays(self, definition: Definition, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
        run = Run(definition, settings)
        for tensor in run.loss.inputs[: len(run.loss.weights)]:
            name, draw = tensor.name, run.draws[tensor.name]
            yield name, values.draw(settings.seed, name, tensor.shape, tensor.dtype, draw.bounds, draw.scale)

    def job(self, trial: Trial) -> Job:
        run = Run(trial.case.definition, trial.settings)
        settings, path = run.settings, run.facts.path
        dataset = _dataset(run.args, path, trial.locate, settings.seed)
        if path and dataset.checksum() != run.facts.checksum:
            raise Failure(f"{path} has changed since the sweep was planned; start it again")
        for split, arrays in dataset.splits(settings.seed, settings.dtype).items():
            np.savez(trial.folder / f"{split}.npz", allow_pickle=False, **arrays)
        backend = backends.backend(settings.backend)
        payload = {
            "model": asdict(rnn_impl.applied(run.logits(run.batch_size), settings, backend)),
            "optimizer": asdict(run.optimizer()),
            "target": run.args["target"],
            "max_epochs": run.args["max_epochs"],
            "details": run.details(dataset),
        }
        loss = rnn_impl.applied(run.loss, settings, backend)
        return replace(trial, settings=settings).job("task", graph=loss, payload=payload)

    def oracle(self, trial: Trial) -> Oracle:
        definition = trial.case.definition
        run = Run(definition, trial.settings)
        splits = {split: load(str(trial.folder / f"{split}.npz")) for split in SPLITS}
        arrays = {name: np.load(trial.arrays[name], allow_pickle=False) for name in run.loss.weights}
        arrays |= {name: array[: run.batch_size] for name, array in splits["train"].items()}
        steps = training_oracle.oracle(run.loss, arrays, run.settings, run.optimizer(), definition.tolerance)
        return Judge(run.logits, splits, steps, run.args["target"], run.settings, definition.tolerance)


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
