"""Temporary folders that do not stay for good when mlbench is killed: the next run removes them."""

import contextlib
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

PREFIX = "mlbench-"
# The lock is held for as long as the folder is in use. The marker is written only once it is held.
LOCK, MARKER, FILES = "lock", "made-by-mlbench", "files"


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """An empty folder that lasts as long as the block."""
    _remove_abandoned()
    with contextlib.ExitStack() as stack:
        top = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True))
        )
        # On a file system without locks it gets no marker, so no other run will remove it.
        with contextlib.suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(top / LOCK, blocking=False, thread_local=False))
            (top / MARKER).write_bytes(_signature(top))
        (top / FILES).mkdir()
        yield top / FILES


def _remove_abandoned() -> None:
    for top in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        # A lock that is held raises Timeout, which is an OSError.
        with contextlib.suppress(OSError):
            if _is_ours(top):
                with FileLock(top / LOCK, blocking=False):
                    # The marker stays until this is done, so that a removal that is interrupted is resumed.
                    shutil.rmtree(top / FILES, ignore_errors=True)
                shutil.rmtree(top)


def _is_ours(top: Path) -> bool:
    mine = not hasattr(os, "getuid") or top.lstat().st_uid == os.getuid()
    return mine and not top.is_symlink() and (top / MARKER).read_bytes() == _signature(top)


def _signature(top: Path) -> bytes:
    """A copy under another name is the user's. Another host's lock may not show on a shared file system."""
    return os.fsencode(f"{socket.gethostname()} {top.name}\n")
