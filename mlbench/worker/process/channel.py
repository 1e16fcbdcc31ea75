"""Messages between the controller and its processes: lines of JSON on a socket of their own.

A message may hold mlbench's dataclasses, which travel as their name and their fields.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import json
import socket
import time
from typing import Any

import numpy as np

DATACLASS = "mlbench.dataclass"


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        if connection.family == socket.AF_INET:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._unread = b""

    @classmethod
    def connect(cls, address: Any, token: str) -> Channel:
        """Call the controller at a socket's path or a [host, port], and say who is calling."""
        local = isinstance(address, str)
        connection = socket.socket(socket.AF_UNIX if local else socket.AF_INET)
        connection.connect(address if local else tuple(address))
        channel = cls(connection)
        channel.send({"token": token})
        return channel

    def send(self, message: dict[str, Any]) -> None:
        self._socket.settimeout(None)
        self._socket.sendall(json.dumps(message, default=_encoded).encode() + b"\n")

    def receive(self, timeout: float | None = None) -> dict[str, Any]:
        """Sleep until a message comes. Raises socket.timeout, or ConnectionError if the other end is gone."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while b"\n" not in self._unread:
            self._socket.settimeout(None if deadline is None else max(deadline - time.monotonic(), 1e-6))
            chunk = self._socket.recv(1 << 16)
            if not chunk:
                raise ConnectionError("the other end has closed")
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line, object_hook=_decoded)

    def close(self) -> None:
        self._socket.close()


def named(reference: str) -> Any:
    """The object that "module:attribute" names."""
    module, _, attributes = reference.partition(":")
    return functools.reduce(getattr, attributes.split("."), importlib.import_module(module))


def _encoded(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    name = f"{type(value).__module__}:{type(value).__qualname__}"
    if not (name.startswith("mlbench.") and dataclasses.is_dataclass(type(value))):
        raise TypeError(f"a {type(value).__name__} cannot be sent to another process")
    return {DATACLASS: [name, value.to_json() if hasattr(value, "to_json") else vars(value)]}


def _decoded(data: dict[str, Any]) -> Any:
    if DATACLASS not in data:
        return data
    name, fields = data[DATACLASS]
    cls: Any = name.startswith("mlbench.") and named(name)
    if not dataclasses.is_dataclass(cls) or not isinstance(cls, type):
        raise ValueError(f"{name} is not one of mlbench's dataclasses")
    return cls.from_json(fields) if hasattr(cls, "from_json") else cls(**fields)
