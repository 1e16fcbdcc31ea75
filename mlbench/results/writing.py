"""Writing an archive. Records are only appended, and only a search changes anything else: its plan."""

import contextlib
import itertools
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mlbench import __version__
from mlbench.core.plan import Plan
from mlbench.errors import ConfigError, MlbenchError
from mlbench.results import archive, user_files
from mlbench.results.records import Record

OUTPUTS = Path("outputs")
LOGS = "logs"
PROFILES = "profiles"
REPORTS = "reports"
EXPORTS = "exports"
CONFIGS = "conf"
# Held while a comparison is appended, and for the whole of a sweep.
LOCK, BUSY = ".lock", ".busy"
# A file that is still being written. The * is the id of the process that writes it.
PARTIAL = "mlbench-*.partial"


def create(
    out: Path | None, plan: Plan, environment: dict[str, Any], files: Mapping[str, bool] | archive.Archive
) -> Path:
    """A new archive with no records yet.

    `files` are the user's, each with whether it is code, or else an archive whose copies to take over.
    """
    with errors(out or OUTPUTS, ConfigError):
        folder = _claim(out) if out else _new_folder(plan)
        replace(folder / archive.PLAN, plan.model_dump_json())
        replace(folder / archive.ENVIRONMENT, json.dumps(environment, indent=1))
        replace(folder / archive.REQUIREMENTS, _requirements(environment))
        for number, other in enumerate(environment.get("interpreters", {}).values(), 1):
            replace(folder / f"requirements-python{number}.txt", _requirements(other))
        manifest = {
            "format": archive.FORMAT,
            "mlbench": __version__,
            "created": datetime.now().astimezone().isoformat(timespec="seconds"),
            "cases": len(plan.cases),
        }
        if isinstance(files, archive.Archive):
            manifest |= user_files.take_over(files, folder)
        else:
            manifest |= user_files.copy_in(files, folder)
        replace(folder / archive.MANIFEST, json.dumps(manifest, indent=1))
    return folder.absolute()


def add_config(folder: Path, name: str, text: str) -> Path:
    """A config such as `experiment/mine`, where `--config-dir ARCHIVE/conf` finds it."""
    path = folder / CONFIGS / f"{name}.yaml"
    with errors(folder):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace(path, text.rstrip("\n"))
    return path


def replan(folder: Path, plan: Plan) -> None:
    """For a search, which learns its comparisons as it goes."""
    manifest = json.loads((folder / archive.MANIFEST).read_bytes()) | {"cases": len(plan.cases)}
    replace(folder / archive.PLAN, plan.model_dump_json())
    replace(folder / archive.MANIFEST, json.dumps(manifest, indent=1))


def replace(path: Path, text: str) -> None:
    with whole(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


@contextlib.contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A file to write, which takes the name `path` once it is complete. A kill leaves no part of it there."""
    partial = path.with_name(PARTIAL.replace("*", str(os.getpid())))
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial(folder: Path) -> None:
    """What `whole` left there in processes that were killed."""
    import psutil

    for path in folder.glob(PARTIAL):
        if (pid := path.stem.removeprefix("mlbench-")).isdecimal() and not psutil.pid_exists(int(pid)):
            with contextlib.suppress(OSError):
                path.unlink()


def append(folder: Path, records: Sequence[Record]) -> None:
    """Add a comparison's records, all or none. Several jobs may do so at once."""
    lines = "".join(record.model_dump_json() + "\n" for record in records).encode()
    with FileLock(folder / LOCK), open(folder / archive.RESULTS, "a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        if size:
            file.seek(size - 1)
            # End a truncated last line, so that the next record starts on its own.
            lines = lines if file.read(1) == b"\n" else b"\n" + lines
        try:
            while lines:
                lines = lines[file.write(lines) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(size)
            raise


@contextlib.contextmanager
def sole_sweep(folder: Path) -> Iterator[None]:
    """Keep a `resume` from running the cases that another command is about to run."""
    lock = FileLock(folder / BUSY)
    with errors(folder):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise ConfigError(f"another mlbench command is still writing {folder}") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def errors(folder: Path, kind: type[MlbenchError] = MlbenchError) -> Iterator[None]:
    """Say what a full disk or a read-only folder means for the user."""
    try:
        yield
    except OSError as error:
        advice = (
            "Choose another folder with out=DIR."
            if kind is ConfigError
            else f"The records so far are safe; finish with: mlbench resume {shlex.quote(str(folder))}"
        )
        raise kind(
            f"cannot write to {error.filename or folder}: {error.strerror or error}. {advice}"
        ) from error


def _claim(folder: Path) -> Path:
    taken = ConfigError(f"out={folder} already holds something, and is never overwritten. Choose another.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise taken
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # Of two sweeps that found it empty, only one can make this file.
        (folder / archive.RESULTS).touch(exist_ok=False)
    except FileExistsError:
        raise taken from None
    return folder


def _new_folder(plan: Plan) -> Path:
    experiments = "+".join(dict.fromkeys(comparison.experiment for comparison in plan.comparisons))
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_" + re.sub(r"[^\w+-]", "_", experiments)[:48]
    OUTPUTS.mkdir(exist_ok=True)
    for serial in itertools.count(1):
        folder = OUTPUTS / (name if serial == 1 else f"{name}_{serial}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return _claim(folder)


def _requirements(inventory: dict[str, Any]) -> str:
    lines = [
        f"# Python {inventory.get('python', 'of an unknown version')}",
        f"# Install mlbench {__version__} from its source: the package of that name on PyPI is unrelated.",
    ]
    for name, version in inventory.get("packages", {}).items():
        # A local build such as 2.13.0+cpu is not on PyPI, but it satisfies a pin of the public version.
        public, _, build = version.partition("+")
        if name not in ("mlbench", "popart"):
            lines.append(f"{name}=={public}" + (f"  # the {build} build" if build else ""))
    return "\n".join(lines)
