"""Targets that stand for the callables of a running `mlbench.benchmark`.

A plan holds only their names. The pickles are known to that one call, so neither an experiment's file nor an
archive can lead to one.
"""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from urllib.parse import quote

from mlbench.worker import Failure
from mlbench.worker.user.live import Live

PREFIX = "<live "
GONE = (
    "stands for a callable that was given to mlbench.benchmark, and exists only during that call; call "
    "mlbench.benchmark again, or put the code in a file"
)


@dataclass(frozen=True)
class Held:
    code: Live
    # The modules that its pickle names, and those together with what the user's own among them import.
    named: tuple[str, ...]
    modules: tuple[str, ...]
    # Of its pickle.
    checksum: str


_held: ContextVar[Mapping[str, Held]] = ContextVar("held")


def target(role: str, variant: str = "") -> str:
    return f"{PREFIX}{role}>:{quote(variant, safe='')}"


def is_live(target: object) -> bool:
    return isinstance(target, str) and target.startswith(PREFIX)


@contextlib.contextmanager
def holding(held: Mapping[str, Held]) -> Iterator[None]:
    """Let this thread plan and run these targets."""
    token = _held.set(held)
    try:
        yield
    finally:
        _held.reset(token)


def is_held(target: str) -> bool:
    return target in _held.get({})


def held(target: str) -> Held:
    if not is_held(target):
        raise Failure(f"{target} {GONE}")
    return _held.get()[target]
