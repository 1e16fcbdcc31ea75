"""What planning and running need to know about a kind of benchmark."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlbench.cases import Case, Definition
from mlbench.checking import closeness, tolerances
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.worker import Backend, Job, Settings, Unsupported, values

ANOTHER_WORKLOAD = "variants must compute the same. To compare other models or arguments, use a matrix axis"


@dataclass(frozen=True)
class Work:
    """The size of one batch. None where it is not known."""

    flops: int | None = None
    # The least traffic that the work needs: inputs read and outputs written.
    bytes: int | None = None
    items: int | None = None
    # The bytes of all its tensors, which the limit per case applies to.
    memory: int | None = None


@dataclass(frozen=True)
class Trial:
    """A case that is about to run."""

    case: Case
    # The case's settings, with `threads` a number.
    settings: Settings
    # The case's scratch folder.
    folder: Path
    # The .npy file of each array that `Kind.arrays` gave.
    arrays: Mapping[str, str]
    # Where a path in the definition leads: under the working directory, or into an archive on replay.
    locate: Callable[[str], Path]
    # `isolated(function, payload, preload=(), environment={})` calls "module:function" on the JSON payload
    # in a worker of this interpreter, and returns its JSON answer or raises a Failure.
    isolated: Callable[..., Any]

    def job(self, kind: str, **fields: Any) -> Job:
        return Job(kind, self.settings, str(self.folder), arrays=dict(self.arrays), **fields)


class Entrant(Case):
    """A case that has run, and has no reference to be held against."""

    # See `Runtime.peers`.
    peers: str


class Kind:
    """The controller's side of a kind. It imports no framework, and none of the user's code."""

    # The benchmark's keys that this kind takes besides its own, `inputs`, `args` and `tolerance`.
    options: tuple[str, ...] = ()
    # The work is one whole run per process, which cannot be cut into slices.
    whole_run: bool = False
    # The cost of a call is what it sets out to measure, so it is not flagged for being mostly that.
    times_overhead: bool = False

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        """Validate a definition and complete its inputs; raise Invalid.

        It may depend on the workload's settings only. Its result is hashed into ids, so it should hold
        one spelling of what the user wrote, and no default that a later release might add to.
        """
        raise NotImplementedError

    def takes(self, written: Definition, argument: str) -> bool:
        """Whether `args.<argument>=...` on the command line applies to this benchmark."""
        return argument in written.args

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        """Which of batch_size, num_samples, optimizer, layout, view and rnn_impl change this benchmark.

        Planning puts the others back to their defaults, so that identical cases run once.
        """
        return ()

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        """Why it cannot do the same work as another variant of its benchmark, if that is known."""
        return None

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        """Why the case is `unsupported`, if that is known without trying. No setting may be ignored."""
        raise NotImplementedError

    def work(self, definition: Definition, settings: Settings) -> Work:
        return Work(items=settings.batch_size)

    def files(self, definition: Definition) -> dict[str, bool]:
        """The user's files that it reads, as written, each with whether it is code."""
        return {}

    def identity(self, definition: Definition) -> Any:
        """What of `target` and `options` goes into ids: JSON with no folder names in it."""
        return [definition.target, definition.options]

    def arrays(self, definition: Definition, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
        """The seeded inputs and weights. They may depend on `dtype` and the workload's settings only."""
        for name, spec in definition.inputs.items():
            dtype = spec.dtype or settings.dtype
            if dtype == "float16" and spec.range and max(map(abs, spec.range)) > np.finfo(dtype).max.item():
                raise Unsupported(f"the range of {name} does not fit float16; narrow it, or use bfloat16")
            yield name, values.draw(settings.seed, name, spec.shape, dtype, spec.range)

    def job(self, trial: Trial) -> Job:
        raise NotImplementedError

    def environment(self, job: Job, backend: Backend) -> dict[str, str]:
        """Variables to set before `job.preload` is imported."""
        return {}

    def has_reference(self, definition: Definition) -> bool:
        """Whether its `oracle` can judge the other variants of its benchmark."""
        return False

    def oracle(self, trial: Trial) -> Oracle | None:
        """A judge for every contender of the workload in this dtype, or None to rely on peers."""
        return None

    def peer_group(self, case: Entrant) -> str:
        """Contenders are held against those with the same group, which must then compute the same."""
        return ""

    def agree(self, case: Entrant, found: Evidence, peer: Case, expected: Evidence) -> Verdict:
        """Hold one contender's evidence against a peer's."""
        dtypes = [tolerances.precision(each.settings) for each in (case, peer)]
        return closeness.between_peers(found, expected, dtypes, case.definition.tolerance)

    def alone(self, case: Entrant, found: Evidence) -> Verdict:
        """What can be said of a contender that has neither a reference nor a peer."""
        flaws = (closeness.nan(name, array) for name, array in found.items())
        return Verdict("none", scope=self.unchecked(case), problem=next(filter(None, flaws), None))

    def unchecked(self, case: Entrant) -> str:
        """The record's `check.scope` for such a contender."""
        return "no reference, and no other contender to compare with"
