"""The private socket on which servers and workers connect to the controller."""

import secrets
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mlbench.worker.process.channel import Channel

# The longest path that a Unix socket may have on every system.
LONGEST_PATH = 100
# A process connects as soon as its interpreter is up, before it imports any framework.
CONNECT_SECONDS = 120.0
POLL_SECONDS = 0.2


class Listener:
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
        self._socket.settimeout(POLL_SECONDS)

    @staticmethod
    def token() -> str:
        return secrets.token_hex(16)

    def accept(self, token: str, alive: Callable[[], bool]) -> Channel | None:
        """The channel of the process that was given `token`, or None if it ends without connecting."""
        deadline = time.monotonic() + CONNECT_SECONDS
        while time.monotonic() < deadline:
            try:
                channel = Channel(self._socket.accept()[0])
            except TimeoutError:
                if alive():
                    continue
                return None
            try:
                if channel.receive(CONNECT_SECONDS) == {"token": token}:
                    return channel
            except (OSError, ValueError):
                pass  # Not one of ours, or one that has died.
            channel.close()
        return None

    def close(self) -> None:
        self._socket.close()
