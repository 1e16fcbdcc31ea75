"""What planning and running need to know about a kind of benchmark."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlbench.checking.references.source import Source
from mlbench.checking.truth import Peers, Truth
from mlbench.core import given
from mlbench.core.plan import Budget, Definition, Input
from mlbench.core.workspace import Workspace
from mlbench.worker import Backend, Job, Settings, Unsupported, values

# In `Kind.applied_settings`: every value.
ANY = None
ANOTHER_WORKLOAD = (
    "variants must compute the same result. To time other models or arguments, use a matrix axis"
)


@dataclass(frozen=True)
class Work:
    """The size of one batch. None where it is not known."""

    flops: int | None = None
    # The least traffic that the work needs: inputs read and outputs written.
    bytes: int | None = None
    items: int | None = None
    # The bytes of all its tensors, which the limit per case applies to.
    memory: int | None = None


class Kind:
    """The controller's side of a kind. It imports no framework, and none of the user's code."""

    # Its key in a benchmark, and a line about it for the schema.
    key: str
    help: str
    # Where several kinds share a key: the suffix of the files that are this one's.
    suffix: str = ""
    # The settings that it applies, each with ANY or the values that it has. A case is refused if it sets
    # another that is `applied_by` kinds.
    applied_settings: Mapping[str, Collection[object] | None] = {}
    # The benchmark's keys that this kind takes besides its own, `inputs`, `args`, `tolerance` and the like.
    options: tuple[str, ...] = ()
    # The arguments that it takes whether or not they are written.
    arguments: tuple[str, ...] = ()
    # The work is one whole run per process, which cannot be cut into slices.
    whole_run: bool = False
    # It is meant to time a call's overhead, so its cases get no `overhead` note.
    times_overhead: bool = False
    # Such code may keep state or leave work undone, so more of its calls are checked.
    runs_users_code: bool = False
    # An input may have a size of 0, as a model's empty cache has.
    takes_empty_inputs: bool = False
    # It has a `fetch`.
    fetches: bool = False

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        """Validate a definition and complete its inputs; raise Invalid.

        It may depend on the workload's settings only. Its result is hashed into ids, so it should hold
        one spelling of what the user wrote, and no default that a later release might add to.
        """
        raise NotImplementedError

    def takes(self, written: Definition, argument: str) -> bool:
        """Whether `args.<argument>=...` on the command line applies to this benchmark."""
        return argument in (*written.args, *self.arguments)

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        """Which of the settings that are `if_used` change this benchmark.

        Planning puts the others back to their defaults, so that identical cases run once.
        """
        return ()

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        """Why it cannot do the same work as another variant of its benchmark, if that is known."""
        return None

    def is_offered(self, definition: Definition, backend: Backend) -> bool:
        """False for a backend that runs it only when it is named, and not under `backend=all`."""
        return True

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        """Why the case is `unsupported`, for a reason that `applied_settings` cannot state."""
        return None

    def work(self, definition: Definition, settings: Settings) -> Work:
        return Work(items=settings.batch_size)

    def files(self, definition: Definition) -> dict[str, bool]:
        """The user's files that it reads, as written, each with whether it is code."""
        return {}

    def code(self, definition: Definition) -> list[str]:
        """The user's code that its cases run, as "file.py:name" or "module:name"."""
        return []

    def modules(self, definition: Definition, backend: Backend) -> Collection[str]:
        """The top-level modules that its workers need besides the backend's own, for `install`."""
        return ()

    def identity(self, definition: Definition) -> object:
        """What of `target` and `options` goes into ids: JSON with no folder names in it."""
        return [definition.target, definition.options]

    def fetch(self, definition: Definition, workspace: Workspace) -> Definition:
        """Complete it with what is too slow or too unsure for planning. A Failure ends only its own cases."""
        return definition

    def details(self, definition: Definition) -> dict[str, Any]:
        """What the record says of a fetched definition."""
        return {}

    def pinned(self, definition: Definition, details: Mapping[str, Any]) -> Definition:
        """The definition for which `fetch` gets the same as it did for a record with these `details`."""
        return definition

    def arrays(self, definition: Definition, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
        """The seeded inputs and weights. They may depend on `dtype` and the workload's settings only."""
        for name, spec in definition.inputs.items():
            dtype = spec.dtype or settings.dtype
            if spec.is_given:
                yield name, _given(name, spec, dtype)
                continue
            if dtype == "float16" and spec.range and max(map(abs, spec.range)) > np.finfo(dtype).max.item():
                raise Unsupported(
                    f"the `range` of the input {name} does not fit float16; narrow it, or use dtype=bfloat16"
                )
            yield name, values.draw(settings.seed, name, spec.shape, dtype, spec.range)

    def data(self, definition: Definition, settings: Settings) -> Collection[str]:
        """Which of `arrays` get new values for a further check. A session may hold the others."""
        return definition.inputs

    def tries_harder_inputs(self, definition: Definition, settings: Settings) -> bool:
        """Whether its comparisons are checked on harder inputs too."""
        return self.runs_users_code

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        raise NotImplementedError

    def truth(self, definition: Definition, settings: Settings) -> Truth:
        """What its results are held against."""
        return Peers()

    def source(self, definition: Definition, settings: Settings) -> Source | None:
        """The model that this case is made from. It takes the place of `truth` once any case needs it."""
        return None

    def needs_source(self, definition: Definition, settings: Settings) -> bool:
        return settings.quantize != "none" or settings.autocast is not None

    def is_quantised(self, definition: Definition) -> bool:
        return False

    def budget(self, definition: Definition, settings: Settings) -> Budget:
        """What the case is held to if it is lossy."""
        return definition.quality or Budget()

    def metrics(self, settings: Settings, seconds: float) -> dict[str, float]:
        """The record's metrics that follow from the seconds of a batch."""
        return {}


def _given(name: str, spec: Input, dtype: str) -> np.ndarray:
    array = given.load(name, spec)
    with np.errstate(over="ignore"):
        stored = np.array(values.rounded(array, dtype), order="C")
    if (np.isfinite(array) & ~np.isfinite(stored)).any():
        raise Unsupported(f"the values of the input {name} do not fit {dtype}; use a wider dtype")
    return stored
