"""Reading an archive, as a folder or packed in one file. It runs no code, and skips damaged parts."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from pydantic import ValidationError

from mlbench.core.plan import Plan
from mlbench.errors import ArchiveError
from mlbench.results.records import SCHEMA, Record

if TYPE_CHECKING:
    import pandas

FORMAT = 1
MANIFEST = "manifest.json"
PLAN = "plan.json"
ENVIRONMENT = "environment.json"
RESULTS = "results.jsonl"
REQUIREMENTS = "requirements.txt"

UNREADABLE = (OSError, KeyError, EOFError, ValueError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Archive:
    """What a sweep wrote. `path`, `records`, `environment`, `problems`, `missing` and `frame` are public."""

    path: Path
    manifest: dict[str, Any] = field(repr=False)
    environment: dict[str, Any] = field(repr=False)
    # One per case that has finished: its last attempt.
    records: tuple[Record, ...] = field(repr=False)
    # What could not be read.
    problems: tuple[str, ...]

    def frame(self) -> "pandas.DataFrame":
        """The records as a data frame with one row per case."""
        from mlbench.results.tidy import frame

        return frame(self.records)

    @property
    def missing(self) -> int:
        """How many planned cases have no record."""
        return max(0, self.manifest.get("cases", 0) - len({(r.experiment, r.id) for r in self.records}))

    @cached_property
    def plan(self) -> Plan:
        try:
            with member(self.path, PLAN) as stream:
                return Plan.model_validate_json(stream.read())
        except UNREADABLE as error:
            raise ArchiveError(f"{self.path}: {PLAN} cannot be read ({_cause(error)})") from error


def load(path: str | PathLike[str]) -> Archive:
    """Open an archive's folder, or the file that `mlbench pack` made of it."""
    path = Path(path)
    if path.name == RESULTS:
        path = path.parent
    names = top_level(path)
    if not names & {MANIFEST, RESULTS}:
        raise ArchiveError(
            f"{path} is not an mlbench archive: it has neither {MANIFEST} nor {RESULTS}. "
            "Give one sweep's folder, such as one inside outputs/"
        )
    problems: list[str] = []
    manifest = _document(path, MANIFEST, problems)
    _refuse_newer(path, manifest.get("format"), FORMAT)
    environment = _document(path, ENVIRONMENT, problems)
    return Archive(path, manifest, environment, _records(path, problems), tuple(problems))


@contextmanager
def member(path: Path, name: str) -> Iterator[IO[bytes]]:
    """One file of an archive, opened for reading."""
    if path.is_dir():
        with open(path / name, "rb") as stream:
            yield stream
    else:
        with zipfile.ZipFile(path) as packed, packed.open(name) as stream:
            yield stream


def top_level(path: Path) -> set[str]:
    if not path.exists():
        raise ArchiveError(
            f"{path}: there is no such archive. Give the folder that a sweep names in its last lines"
        )
    try:
        if path.is_dir():
            return {child.name for child in path.iterdir()}
        with zipfile.ZipFile(path) as packed:
            return set(packed.namelist())
    except UNREADABLE as error:
        raise ArchiveError(f"{path} is not an mlbench archive, or is cut short ({error})") from error


def _refuse_newer(path: Path, version: Any, known: int) -> None:
    if isinstance(version, int) and version > known:
        raise ArchiveError(
            f"{path} has archive format {version}, and this mlbench reads up to {known}. Upgrade mlbench."
        )


def _document(path: Path, name: str, problems: list[str]) -> dict[str, Any]:
    try:
        with member(path, name) as stream:
            document = json.load(stream)
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
    except UNREADABLE as error:
        problems.append(f"{name} cannot be read ({_cause(error)})")
        return {}
    return document


def _records(path: Path, problems: list[str]) -> tuple[Record, ...]:
    latest: dict[tuple[str, str], Record] = {}
    try:
        with member(path, RESULTS) as stream:
            for number, line in enumerate(stream, 1):
                if not line.strip():
                    continue
                try:
                    record = Record.model_validate_json(line)
                except ValueError as error:
                    problems.append(f"{RESULTS}, line {number}, is damaged and left out ({_cause(error)})")
                else:
                    _refuse_newer(path, record.schema_version, SCHEMA)
                    latest[record.experiment, record.id] = record
    except UNREADABLE as error:
        problems.append(f"{RESULTS} cannot be read to its end ({_cause(error)})")
    return tuple(latest.values())


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError) and (first := error.errors()[0])["type"] != "json_invalid":
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".lstrip(": ")
    if isinstance(error, ValidationError | json.JSONDecodeError):
        return "it is not complete JSON"
    return "it is missing" if isinstance(error, FileNotFoundError | KeyError) else str(error)
