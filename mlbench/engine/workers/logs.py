"""Keeping a log short: its start stays, and its end, which has a crash's last words.

Workers append straight to the file, and the controller cuts it afterwards. With a pipe, a worker would wait
for its reader, and the reader would use the CPUs that are being timed.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import BinaryIO

# A longer log is cut when its worker ends, and keeps so many bytes at each end.
MOST_BYTES, KEPT_BYTES = 1_000_000, 250_000
# Cutting takes milliseconds, so the log of a running worker is cut only at this size.
MOST_BYTES_WHILE_RUNNING = 100_000_000

GAP = b"\n[mlbench left out %d bytes here]\n"
GAP_PATTERN = re.compile(rb"\n\[mlbench left out (\d+) bytes here\]\n")


def cut(log: Path, most: int = MOST_BYTES) -> None:
    """In place, since a process may still have it open. A log that cannot be cut is no reason to fail."""
    with contextlib.suppress(OSError):
        if log.stat().st_size <= most:
            return
        with open(log, "r+b") as file:
            left_out = _written(file) - 2 * KEPT_BYTES
            file.seek(-KEPT_BYTES, os.SEEK_END)
            end = file.read(KEPT_BYTES)
            file.seek(KEPT_BYTES)
            file.write(GAP % left_out + end)
            file.truncate()


def written(log: Path) -> int:
    """How many bytes have gone into it, with those that were cut."""
    with contextlib.suppress(OSError), open(log, "rb") as file:
        return _written(file)
    return 0


def note(printed: int) -> str | None:
    if printed <= MOST_BYTES:
        return None
    return (
        "it printed so much that its file in logs/ keeps only the start and the end. "
        "Printing during a call counts in the time, so remove any that you do not mean to time"
    )


def last_line(log: Path) -> str:
    with open(log, "rb") as file:
        file.seek(max(0, log.stat().st_size - 2000))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else "it printed nothing"


def _written(file: BinaryIO) -> int:
    file.seek(KEPT_BYTES)
    gap = GAP_PATTERN.match(file.read(2 * len(GAP)))
    return file.seek(0, os.SEEK_END) + (int(gap[1]) - gap.end() if gap else 0)
