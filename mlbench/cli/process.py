"""How the command meets its surroundings: pipes that close early, and signals that end it."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlbench.errors import MlbenchError


class _Pipe(io.FileIO):
    """Once its reader has gone, as `head -1` does, it drops what is written. A full disk is an error."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            if isinstance(error, BrokenPipeError):
                return len(data)
            raise MlbenchError(f"cannot write the output: {error.strerror}. Send it elsewhere.") from error


def prepare_streams() -> None:
    """A command finishes its work and gives its own exit status, whether or not anyone reads its output."""
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        if stream is None:
            stream = io.TextIOWrapper(io.BufferedWriter(io.FileIO(os.devnull, "w")), "utf-8")
        elif stream is getattr(sys, f"__{name}__") and not stream.isatty():
            stream.flush()
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            prompt = stream.line_buffering or stream.write_through
            stream = io.TextIOWrapper(pipe, stream.encoding, line_buffering=prompt)
        if isinstance(stream, io.TextIOWrapper):
            # A name may have letters that the stream's encoding lacks.
            stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)


@contextmanager
def ended_like_ctrl_c() -> Iterator[None]:
    """For SIGTERM and SIGHUP, unless they are ignored, as SIGHUP is under nohup."""
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    caught = [ending for ending in endings if signal.getsignal(ending) == signal.SIG_DFL]
    for ending in caught:
        signal.signal(ending, signal.default_int_handler)
    try:
        yield
    finally:
        for ending in caught:
            signal.signal(ending, signal.SIG_DFL)
