"""The cache of builds: files that are slow to make, such as exports, kept by what they are made from."""

import functools
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from mlbench.worker import Failure

MANIFEST = "build.json"


@dataclass(frozen=True)
class Build:
    folder: Path
    # What its maker had to say, and how long it took.
    facts: dict[str, Any]
    seconds: float
    # The size and the SHA-256 of each file as it was made, by name.
    files: dict[str, tuple[int, str]]

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.files]

    def drop_if_changed(self) -> bool:
        if all(digest(self.folder / name) == made for name, (_, made) in self.files.items()):
            return False
        shutil.rmtree(self.folder, ignore_errors=True)
        return True


def cache_folder() -> Path:
    return (
        Path(os.environ.get("MLBENCH_CACHE") or platformdirs.user_cache_dir("mlbench")).absolute() / "builds"
    )


def cached(recipe: object, make: Callable[[], tuple[Path, dict[str, Any]]]) -> Build:
    """The build of a `recipe`, which is JSON. `make` gives a folder of new files, and facts about them."""
    key = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:32]
    folder, partial = cache_folder() / key, cache_folder() / f"{key}.partial"
    if whole := _read(folder):
        return whole
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / f"{key}.lock"):
            try:
                return _read(folder) or _write(make, partial, folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise Failure(
            f"cannot write to the cache in {folder.parent}: {error.strerror or error}. "
            "Make room there, or set MLBENCH_CACHE to another folder"
        ) from error


def _read(folder: Path) -> Build | None:
    """None where it is missing or cut short."""
    try:
        build = Build(folder, **json.loads((folder / MANIFEST).read_bytes()))
        whole = all((folder / name).stat().st_size == size for name, (size, _) in build.files.items())
    except (OSError, ValueError, TypeError):
        return None
    return build if whole else None


def _write(make: Callable[[], tuple[Path, dict[str, Any]]], partial: Path, folder: Path) -> Build:
    start = time.monotonic()
    made, facts = make()
    seconds = time.monotonic() - start
    for stale in (partial, folder):
        shutil.rmtree(stale, ignore_errors=True)
    partial.mkdir()
    files = {}
    for path in sorted(made.iterdir()):
        files[path.name] = (path.stat().st_size, digest(path))
        shutil.move(path, partial / path.name)
    manifest: dict[str, Any] = {"facts": facts, "seconds": seconds, "files": files}
    (partial / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    partial.rename(folder)
    return Build(folder, **manifest)


def digest(path: Path) -> str:
    """A file's SHA-256. Empty where it is missing."""
    if not path.is_file():
        return ""
    status = path.stat()
    return _digest(path.absolute(), status.st_ctime_ns, status.st_size)


@functools.lru_cache
def _digest(path: Path, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
