"""Turning an exception in a worker into the status and reason of a record."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import sysconfig
import traceback
from typing import Iterator, Mapping

from mlbench.worker.backend import Backend
from mlbench.worker.outcomes import Failure, OutOfMemory, Unavailable, Unsupported

# What `Backend.oldest` is for a framework.
OLDEST_KERAS = "3.7.0"
LONGEST_REASON = 600
# Keras, for one, puts parts of its messages in bold.
ESCAPE_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))?")

OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Those of the functions that came by value. A notebook's cell is not on disk.
SENT_FILES: set[str] = set()


def failure(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, MemoryError):
        return OutOfMemory(f"out of memory ({summary(error)}); use smaller shapes or a smaller batch_size")
    return Failure(summary(error) + users_line(error))


def too_old(backend: Backend, versions: Mapping[str, str]) -> str | None:
    """Says so if the framework or Keras, among a case's `versions`, is older than mlbench supports.

    Such a release is still tried, since much may run on it, and what runs is checked like anything else.
    """
    floors = {**dict(zip(backend.modules, [backend.oldest])), "keras": OLDEST_KERAS}
    old = [
        f"{module} {versions[module]} is older than {oldest}, the oldest release that mlbench supports"
        for module, oldest in floors.items()
        # A build from source may call itself 0.0.0.
        if oldest and (0, 0, 0) < release(versions.get(module, "")) < release(oldest)
    ]
    return "; ".join(old) or None


def blaming_age(failure: Failure, backend: Backend, versions: Mapping[str, str]) -> Failure:
    """What a release that is `too_old` cannot run is unsupported, whatever went wrong."""
    old = failure.status in ("error", "crash", "unsupported") and too_old(backend, versions)
    return Unsupported(f"{old}; upgrade it. {failure}") if old else failure


def release(version: str) -> tuple[int, ...]:
    """The three numbers that a version starts with. A pre-release counts as its release."""
    found = re.match(r"(\d+)(?:\.(\d+))?(?:\.(\d+))?", version)
    return tuple(map(int, found.groups("0"))) if found else ()


def summary(error: BaseException) -> str:
    text = " ".join(ESCAPE_CODE.sub("", f"{type(error).__name__}: {error}").split()).rstrip(":")
    if len(text) > LONGEST_REASON:
        # Frameworks put the cause first or last, and their stack in between.
        text = f"{text[: LONGEST_REASON // 2]} ... {text[-LONGEST_REASON // 2 :]}"
    return text


def users_line(error: BaseException | None) -> str:
    """Where the user's own code last was, in the exception or in those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if _is_users(frame.filename):
                return f" (at {os.path.basename(frame.filename)}:{frame.lineno}: {frame.line})"
        error = error.__cause__ or error.__context__
    return ""


def _is_users(filename: str) -> bool:
    if not os.path.isfile(filename):
        return filename in SENT_FILES
    path = os.path.abspath(filename)
    folders = path.split(os.sep)[:-1]
    return not (
        path.startswith((OURS + os.sep, sysconfig.get_path("stdlib") + os.sep))
        or {"site-packages", "dist-packages"} & set(folders)
        or folders[-1].startswith("mlbench_")
        or os.path.basename(path).startswith("__autograph_generated")
    )


@contextlib.contextmanager
def needing_packages() -> Iterator[None]:
    """For a block that imports optional packages."""
    try:
        yield
    except ImportError as error:
        install = f"{sys.executable} -m pip install {str(error.name).partition('.')[0]}"
        advice = f". If it is missing, install it with: {install}" if error.name else ""
        raise Unavailable(summary(error) + advice) from error
