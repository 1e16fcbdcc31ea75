"""What the engine gives a kind and a reference to work with, for one case."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mlbench.worker import Job, Settings

Request = TypeVar("Request")
Answer = TypeVar("Answer")


class SavedArray(NamedTuple):
    path: str
    checksum: str
    bytes_on_device: int


@dataclass(frozen=True)
class Workspace:
    # The case's settings, with `threads` a number, and the path of its `python`.
    settings: Settings
    interpreter: str | None
    # Its scratch folder.
    folder: Path
    # Each array that `Kind.arrays` gave.
    arrays: Mapping[str, SavedArray]
    # Where a path in the definition leads: under the working directory, or into an archive on replay.
    locate: Callable[[str], Path]
    # `Pool.isolated`, with the case's log and timeout.
    isolated: Callable[[str, Any, Sequence[str]], Any]
    # Whether the contenders of its comparison run in several interpreters.
    compares_interpreters: bool = False

    @property
    def paths(self) -> dict[str, str]:
        return {name: array.path for name, array in self.arrays.items()}

    def load(self, name: str) -> np.ndarray:
        return np.load(self.arrays[name].path, mmap_mode="r")

    def job(self, kind: str, **fields: Any) -> Job:
        """`kind` is the folder of `mlbench.kinds` whose `prepare` runs it."""
        return Job(kind, self.settings, str(self.folder), arrays=self.paths, **fields)

    def call(self, function: Callable[[Request], Answer], request: Request, *preload: str) -> Answer:
        """Call a function in a worker of this interpreter, where it cannot harm the sweep. Raises Failure."""
        module = function.__module__
        return self.isolated(f"{module}:{function.__name__}", request, (module, *preload))
