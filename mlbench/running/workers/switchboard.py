"""The private socket on which servers and workers call the controller."""

import secrets
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mlbench.worker.process.channel import Channel

# The longest path that a Unix socket may have on every system.
LONGEST_PATH = 100
# A process calls as soon as its interpreter is up, before it imports any framework.
PATIENCE = 120.0
POLL = 0.2


class Switchboard:
    def __init__(self, folder: Path) -> None:
        path = str(folder / "socket")
        self.address: Any
        if hasattr(socket, "AF_UNIX") and len(path.encode()) <= LONGEST_PATH:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.bind(path)
            self._socket.listen()
            self.address = path
        else:
            self._socket = socket.create_server(("127.0.0.1", 0))
            self.address = list(self._socket.getsockname())
        self._socket.settimeout(POLL)

    @staticmethod
    def token() -> str:
        return secrets.token_hex(16)

    def answer(self, token: str, alive: Callable[[], bool]) -> Channel | None:
        """The channel of the process that was given `token`, or None if it ends without calling."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                channel = Channel(self._socket.accept()[0])
            except TimeoutError:
                if alive():
                    continue
                return None
            try:
                if channel.receive(PATIENCE) == {"token": token}:
                    return channel
            except (OSError, ValueError):
                pass  # Not one of ours, or one that has died: either way not the caller that is awaited.
            channel.close()
        return None

    def close(self) -> None:
        self._socket.close()
