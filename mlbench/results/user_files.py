"""The copies that an archive carries of the user's files: YAML, code, models and data."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlbench.errors import ArchiveError
from mlbench.results.archive import UNREADABLE, Archive, member

FOLDER = "files"
# Of a larger file the archive keeps the checksum only.
LARGEST_COPY = 1 << 30
# A longer file would not fit in a report for an issue tracker.
LONGEST_SHOWN = 20_000


class Locator:
    """Maps a path in the plan to the file that should be read now."""

    def __init__(self, known: Mapping[str, Path], working_directory: Path) -> None:
        self.known, self.working_directory = known, working_directory
        self._stamps = {path: _stamp(path) for path in known.values()}

    def __call__(self, written: str) -> Path:
        return self.known.get(written) or self.working_directory / written

    def changed(self) -> list[Path]:
        """The files that have been modified since their checksums were verified."""
        return [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]


def copy_in(files: Mapping[str, bool], folder: Path) -> dict[str, Any]:
    """Copy the files in, and return the manifest's entries for them.

    They keep their places relative to each other, so that imports and a model's data files still resolve.
    """
    here = os.getcwd()
    originals = {written: os.path.abspath(written) for written in files}
    root = os.path.commonpath([here, *map(os.path.dirname, originals.values())])

    def inside(path: str) -> str:
        return Path(FOLDER, os.path.relpath(path, root)).as_posix()

    entries = {}
    for written, original in originals.items():
        copy = inside(original) if os.path.getsize(original) <= LARGEST_COPY else None
        if copy:
            (folder / copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, folder / copy)
        checksum = _checksum(folder / copy if copy else Path(original))
        entries[written] = {"original": original, "copy": copy, "sha256": checksum, "code": files[written]}
    return {"files": entries, "working_directory": {"original": here, "copy": inside(here)}}


def take_over(source: Archive, folder: Path) -> dict[str, Any]:
    """Give a new archive the copies of another, which must be a folder."""
    for entry in _entries(source).values():
        if entry["copy"] and (copy := _within(source.path, entry["copy"])).is_file():
            target = _within(folder, entry["copy"])
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(copy, target)
    return {key: source.manifest[key] for key in ("files", "working_directory") if key in source.manifest}


def code(source: Archive) -> list[str]:
    """The carried files that running the plan would execute."""
    return [entry["copy"] or entry["original"] for entry in _entries(source).values() if entry["code"]]


def sources(source: Archive, with_code: bool) -> dict[str, str]:
    """The text of its short YAML files, and on request of its code, by their names in the plan."""
    found = {}
    for written, entry in _entries(source).items():
        if entry["copy"] and (with_code if entry["code"] else written.lower().endswith((".yaml", ".yml"))):
            with suppress(*UNREADABLE), member(source.path, _inside(source, entry["copy"])) as stream:
                if len(data := stream.read(LONGEST_SHOWN + 1)) <= LONGEST_SHOWN:
                    name = os.path.relpath(
                        entry["original"], source.manifest["working_directory"]["original"]
                    )
                    found[name] = data.decode("utf-8-sig").strip()
    return found


def locator(source: Archive, prefer_originals: bool) -> Locator:
    """Where the plan's files are, each as it was when the archive was made.

    The originals are used only if all are unchanged. They may depend on files that were not copied.
    """
    entries, home = _entries(source), source.manifest.get("working_directory")
    if home is None:
        raise ArchiveError(
            f"{source.path} has lost its manifest, so its files cannot be found. Run the experiment again"
        )
    # The plan holds everything from the YAML files, so edits to them do not matter.
    read = {name: entry for name, entry in entries.items() if not name.lower().endswith((".yaml", ".yml"))}
    unchanged = (_checksum(Path(entry["original"])) == entry["sha256"] for entry in read.values())
    if prefer_originals and os.path.isdir(home["original"]) and all(unchanged):
        return Locator({name: Path(e["original"]) for name, e in read.items()}, Path(home["original"]))
    known = {}
    for written, entry in entries.items():
        known[written] = _within(source.path, entry["copy"]) if entry["copy"] else Path(entry["original"])
        if _checksum(known[written]) != entry["sha256"]:
            raise ArchiveError(
                f"{known[written]} is missing, or is not the file that the archive was made with. "
                "Put the original back, or run the experiment again"
            )
    return Locator(known, _within(source.path, home["copy"]))


def _entries(source: Archive) -> dict[str, dict[str, Any]]:
    return source.manifest.get("files", {})


def _within(folder: Path, name: str) -> Path:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ArchiveError(f"the archive names {name!r}, which is outside its folder, so it is not used")
    return path


def _inside(source: Archive, name: str) -> str:
    return _within(source.path, name).relative_to(source.path.resolve()).as_posix()


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None


def _checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
