"""Turning an exception in a worker into the status and reason of a record."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import sysconfig
import traceback
from typing import Iterator

from mlbench.worker.outcomes import Failure, OutOfMemory, Unavailable

LONGEST_REASON = 600
# Keras, for one, puts parts of its messages in bold.
ESCAPE_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))?")

OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def failure(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, MemoryError):
        return OutOfMemory(f"out of memory ({summary(error)}); use smaller shapes or a smaller batch_size")
    return Failure(summary(error) + users_line(error))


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
        return False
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
        advice = f". If it is missing: {install}" if error.name else ""
        raise Unavailable(summary(error) + advice) from error
