"""What the kinds that run a saved model have in common."""

import functools
import math
import posixpath
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from mlbench.core.plan import Definition, Frozen
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid
from mlbench.kinds.base import Kind, Work
from mlbench.kinds.registry import kind_of
from mlbench.kinds.shared import onnx_jobs
from mlbench.kinds.shared.signature import INTEGERS, Signature, Unsuitable, fill
from mlbench.worker import Backend, Settings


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
    # The benchmark names no inputs. Its variants are then all files, whose one input may have any name.
    unnamed: bool = False
    outputs: tuple[str, ...] = ()
    quantised: bool = False
    calibration: str | None = None


class SavedModel(Kind):
    key = "file"
    options = ("calibration",)
    takes_empty_inputs = True

    def read(self, path: Path) -> Signature:
        """Raises Unsuitable."""
        raise NotImplementedError

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if written.args:
            raise Invalid("args", "a saved model takes no arguments. Remove `args`.")
        signature = _signature(self, written.name)
        filled = fill(signature, written.inputs, settings.batch_size or 1)
        if not any(math.prod(spec.shape) for spec in filled.inputs.values()):
            raise Invalid(
                "inputs",
                "every input has a size of 0, so there is nothing to compute; give sizes under `inputs`",
            )
        own = {"unnamed": not written.inputs, **onnx_jobs.calibration_option(written)}
        facts = Facts.model_validate(vars(signature) | vars(filled) | own)
        return written.model_copy(update={"inputs": filled.inputs, "options": facts.model_dump(mode="json")})

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        return [
            *super().uses(definition, settings),
            *(["batch_size"] if facts_of(definition).batched else []),
        ]

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        if kind_of(rival).fetches:
            # Its inputs are not known yet.
            return None
        ours, theirs = ({name: spec.shape for name, spec in d.inputs.items()} for d in (definition, rival))
        if ours == theirs or (len(ours) == 1 and list(ours.values()) == list(theirs.values())):
            return None
        return f"its inputs are {ours}, and the other's {theirs}. Variants must take the same inputs"

    def arrays(self, definition: Definition, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
        if settings.variant is not None and facts_of(definition).unnamed and len(definition.inputs) == 1:
            ((name, spec),) = definition.inputs.items()
            ((_, array),) = super().arrays(definition.model_copy(update={"inputs": {"x": spec}}), settings)
            yield name, array
        else:
            yield from super().arrays(definition, settings)

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        return super().refusal(definition, settings, backend) or other_precision(definition, settings)

    def is_quantised(self, definition: Definition) -> bool:
        return facts_of(definition).quantised

    def report(self, definition: Definition, workspace: Workspace) -> None:
        workspace.findings.saved(map(workspace.locate, self.files(definition)))
        guessed = [
            name
            for name, spec in definition.inputs.items()
            if spec.dtype in INTEGERS and not (spec.range or spec.is_given) and 0 not in spec.shape
        ]
        if guessed:
            workspace.findings.notes["guessed"] = (
                f"{', '.join(guessed)} got random zeros and ones, since no values were given. If an input "
                "is a length, a shape or a mask, it decides how much work is done, so give it a `value`, a "
                "`file` or a `range` under `inputs`"
            )

    def work(self, definition: Definition, settings: Settings) -> Work:
        return Work(items=facts_of(definition).items)

    def files(self, definition: Definition) -> dict[str, bool]:
        folder = posixpath.dirname(definition.name)
        data = (posixpath.join(folder, name) for name in facts_of(definition).data)
        return dict.fromkeys((definition.name, *data), False)

    def identity(self, definition: Definition) -> object:
        return Path(definition.name).name


def other_precision(definition: Definition, settings: Settings) -> str | None:
    precision = facts_of(definition).precision
    if settings.dtype == (precision or Settings.dtype):
        return None
    if precision is None:
        return "the model has no floats; leave dtype at its default"
    return f"the model computes in {precision} and is run as it was saved; use dtype={precision}"


def precision(file: str) -> str | None:
    """The float dtype that the model in a file computes in. Raises Invalid."""
    kind = kind_of(Definition(kind=SavedModel.key, target=file))
    assert isinstance(kind, SavedModel)
    return _signature(kind, file).precision


def facts_of(definition: Definition) -> Facts:
    return Facts.model_validate(definition.options)


def _signature(kind: SavedModel, target: str) -> Signature:
    path = Path(target).absolute()
    try:
        status = path.stat()
        return _read(kind, path, status.st_mtime_ns, status.st_size)
    except OSError as error:
        problem = (
            f"cannot read {target!r}: {error.strerror}. A relative path starts at the working directory."
        )
        raise Invalid("file", problem) from error
    except Unsuitable as error:
        raise Invalid("file", f"{target!r} {error}") from error


@functools.lru_cache
def _read(kind: SavedModel, path: Path, *version: int) -> Signature:
    """A sweep resolves its benchmark for every workload, and a model can be gigabytes."""
    return kind.read(path)
