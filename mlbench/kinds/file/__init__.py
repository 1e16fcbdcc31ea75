"""The `file` kind: a saved .onnx or .keras model."""

import functools
import math
import posixpath
import shutil
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlbench import backends
from mlbench.cases import Case, Definition, Frozen
from mlbench.checking import closeness, keras
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.errors import Invalid
from mlbench.kinds.base import Entrant, Kind, Trial, Work
from mlbench.kinds.file import keras_file, onnx_file
from mlbench.kinds.file.signature import Signature, Unsuitable, fill
from mlbench.kinds.shared import keras_objects
from mlbench.worker import Backend, Job, Settings
from mlbench.worker.outcomes import Failure

READERS = {".onnx": onnx_file.read, ".keras": keras_file.read}
MODES = {".onnx": ("infer",), ".keras": keras_objects.MODES}

# The evaluator keeps every intermediate tensor. This many values are a dozen ImageNet pictures.
MOST_REFERENCE_INPUTS = 2_000_000
# Some of its operators are Python loops, so a model's size does not bound its time.
REFERENCE_SECONDS = 10.0
EVALUATOR = "onnx's NumPy evaluator"


class Facts(Frozen):
    """What planning learnt from the file: see Signature and Filled. They are a definition's `options`."""

    precision: str | None
    data: tuple[str, ...]
    has_float16: bool
    random: bool
    no_reference: str | None
    axes: dict[str, int]
    batched: bool
    items: int | None
    # The benchmark names no inputs, so its variants are all files, which may call theirs anything.
    unnamed: bool = False


class File(Kind):
    def __init__(self) -> None:
        # Why the evaluator failed, by definition.
        self._failures: dict[str, str] = {}

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if not isinstance(written.target, str) or _format(written) not in READERS:
            raise Invalid("file", f"expected the path of a .onnx or .keras file, not {written.target!r}.")
        if written.args:
            raise Invalid("args", "a saved model takes no arguments. Remove `args`.")
        signature = _signature(written.target)
        filled = fill(signature, written.inputs, settings.batch_size or 1)
        facts = Facts.model_validate(vars(signature) | vars(filled) | {"unnamed": not written.inputs})
        return written.model_copy(update={"inputs": filled.inputs, "options": facts.model_dump(mode="json")})

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        batch = ["batch_size"] if _facts(definition).batched else []
        return batch + (keras_objects.uses(settings) if _format(definition) == ".keras" else [])

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        ours, theirs = ({name: spec.shape for name, spec in d.inputs.items()} for d in (definition, rival))
        if ours == theirs or (len(ours) == 1 and list(ours.values()) == list(theirs.values())):
            return None
        return f"its inputs are {ours}, and the other's {theirs}. Variants must take the same"

    def arrays(self, definition: Definition, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
        if settings.variant is not None and _facts(definition).unnamed and len(definition.inputs) == 1:
            ((name, spec),) = definition.inputs.items()
            ((_, array),) = super().arrays(definition.model_copy(update={"inputs": {"x": spec}}), settings)
            yield name, array
        else:
            yield from super().arrays(definition, settings)

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        suffix = _format(definition)
        if not (backend.has_part("onnx_file") if suffix == ".onnx" else backend.keras):
            return f"{backend.name} does not run {suffix} files"
        if settings.mode not in MODES[suffix]:
            return f"a {suffix} file has no mode={settings.mode}; use mode={' or '.join(MODES[suffix])}"
        plain = Settings(backend.name)
        precision = _facts(definition).precision
        if settings.dtype != (precision or plain.dtype):
            if precision is None:
                return "the model has no floats; leave dtype at its default"
            return f"the model computes in {precision} and is run as it was saved; use dtype={precision}"
        if suffix == ".keras":
            return keras_objects.refusal(settings, backend)
        for key in ("layout", "loop", "shards", "batches_per_step", "rnn_impl"):
            if getattr(settings, key) != getattr(plain, key):
                return f"a model is run as it was saved; leave {key} at its default"
        return None

    def work(self, definition: Definition, settings: Settings) -> Work:
        return Work(items=_facts(definition).items)

    def files(self, definition: Definition) -> dict[str, bool]:
        folder = posixpath.dirname(definition.target)
        data = (posixpath.join(folder, name) for name in _facts(definition).data)
        return dict.fromkeys((definition.target, *data), False)

    def identity(self, definition: Definition) -> Any:
        return Path(definition.target).name

    def job(self, trial: Trial) -> Job:
        definition = trial.case.definition
        path = self._path(trial)
        if _format(definition) == ".keras":
            payload = {"path": path, "inputs": definition.dtypes(trial.settings)}
            preload = keras_objects.preload(backends.backend(trial.settings.backend))
            return trial.job("layer", payload=payload, preload=preload)
        facts = _facts(definition)
        dtypes = definition.dtypes(trial.settings)
        real_dtype = facts.precision or next(iter(dtypes.values()), None)
        fields = {"inputs": dtypes, "dtype": real_dtype, "axes": facts.axes, "has_float16": facts.has_float16}
        return trial.job("onnx_file", payload={"path": path, **fields})

    def environment(self, job: Job, backend: Backend) -> dict[str, str]:
        return keras_objects.environment(backend) if job.kind == "layer" else {}

    def oracle(self, trial: Trial) -> Oracle | None:
        case = trial.case
        if _format(case.definition) != ".onnx" or _why_no_reference(case):
            return None
        payload = {
            "path": self._path(trial),
            "arrays": dict(trial.arrays),
            "folder": str(trial.folder),
            "seconds": REFERENCE_SECONDS,
        }
        try:
            files = trial.isolated("mlbench.worker.kinds.onnx_file:reference", payload, ("onnx.reference",))
        except Failure as failure:
            # The evaluator lacks operators that a runtime has, which is no fault of the contender's.
            self._failures[case.definition.model_dump_json()] = f"{EVALUATOR} gave up: {failure}"
            return None
        expected = {name: np.load(file) for name, file in files.items()}

        def judge(found: Evidence) -> Verdict:
            verdict = closeness.between_peers(
                found, expected, [case.settings.dtype], case.definition.tolerance
            )
            if verdict.against == "none":
                return verdict
            problem = verdict.problem and f"against {EVALUATOR}: {verdict.problem}"
            scope = f"{EVALUATOR}, in the file's own dtypes"
            return replace(verdict, against="reference", scope=scope, problem=problem)

        return judge

    def peer_group(self, case: Case) -> str:
        return case.id if _facts(case.definition).random else ""

    def agree(self, case: Entrant, found: Evidence, peer: Case, expected: Evidence) -> Verdict:
        if _format(case.definition) == ".keras":
            # Whether such a model is random depends on the mode, so its evidence says.
            return keras.agree(case, found, peer, expected)
        return super().agree(case, found, peer, expected)

    def unchecked(self, case: Entrant) -> str:
        if _facts(case.definition).random:
            return "not checked: the model's outputs are random"
        why = _why_no_reference(case) or self._failures.get(case.definition.model_dump_json())
        return f"{super().unchecked(case)} ({why})" if why else super().unchecked(case)

    def _path(self, trial: Trial) -> str:
        """The model's file, with its data files beside it."""
        definition = trial.case.definition
        model, *data = (trial.locate(name).absolute() for name in self.files(definition))
        places = dict(zip(_facts(definition).data, data, strict=True))
        if all((model.parent / name).resolve() == file.resolve() for name, file in places.items()):
            return str(model)
        # An archive holds the model, but leaves very large data where it was. Loaders refuse links.
        folder = trial.folder / "model"
        if not folder.exists():
            for name, file in {model.name: model, **places}.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, folder / name)
        return str(folder / model.name)


def _format(definition: Definition) -> str:
    return Path(definition.target).suffix.lower()


def _facts(definition: Definition) -> Facts:
    return Facts.model_validate(definition.options)


def _why_no_reference(case: Case) -> str | None:
    if _format(case.definition) != ".onnx":
        return None
    # Each would pass against its own file, though they computed different things.
    if case.settings.variant is not None:
        return "variants are held against each other"
    if sum(math.prod(spec.shape) for spec in case.definition.inputs.values()) > MOST_REFERENCE_INPUTS:
        return f"its inputs have over {MOST_REFERENCE_INPUTS:,} values"
    return _facts(case.definition).no_reference


def _signature(target: str) -> Signature:
    path = Path(target).absolute()
    try:
        status = path.stat()
        return _read(path, status.st_mtime_ns, status.st_size)
    except OSError as error:
        problem = (
            f"cannot read {target!r}: {error.strerror}. A relative path starts at the working directory."
        )
        raise Invalid("file", problem) from error
    except Unsuitable as error:
        raise Invalid("file", f"{target!r} {error}") from error


@functools.lru_cache
def _read(path: Path, *version: int) -> Signature:
    """A sweep resolves its benchmark for every workload, and a model can be gigabytes."""
    return READERS[path.suffix.lower()](path)


KIND = File()
