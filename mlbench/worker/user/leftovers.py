"""State that a reset leaves changed, though no result shows it: sorted data sorts alike, and much faster."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import math
from collections import deque
from typing import Any, Callable, Iterable, Mapping

import numpy as np

from mlbench.worker import Mismatch
from mlbench.worker.user.calls import Calls
from mlbench.worker.user.loading import NOT_THEIRS

# The most values that are copied, and the most objects that are searched for them.
MOST_VALUES, MOST_OBJECTS = 1 << 24, 20_000
# Values that differ by less than this share of their spread may do so by rounding.
ROUNDING = 0.05


class Leftovers:
    def __init__(self, calls: Calls, find: Callable[[], Mapping[str, Any]]) -> None:
        self.calls, self.runtime, self.find = calls, calls.runtime, find
        # The tensors' values before the first call. Empty once they have been used.
        self._first: dict[str, np.ndarray] | None = None

    def remember(self) -> None:
        """After a reset. Only the first counts."""
        if self._first is not None:
            return
        self._first, left = {}, MOST_VALUES
        for name, tensor in self.find().items():
            # Some have no plain values, as a quantised or a lazy one.
            with contextlib.suppress(Exception):
                if (size := math.prod(tensor.shape)) <= left:
                    self._first[name], left = self._host(tensor), left - size

    def require_unread(self, reset: Callable[[], None], results: Callable[[], Mapping[str, Any]]) -> None:
        """An output buffer or the far end of a cache may stay changed, since no call reads it.

        So the values that stay changed are overwritten with the least of them, and the results must not move.
        """
        first, self._first = self._first, {}
        if not first:
            return
        reset()
        changed = [name for name, tensor in self.find().items() if self._left(first.get(name), tensor).any()]
        expected = results()
        for name in changed:
            reset()
            tensor = self.find().get(name)
            if tensor is None or not (left := self._left(first[name], tensor)).any():
                results()
                continue
            kept = self._host(tensor)[left]
            self._write(tensor, left, kept.min())
            found = results()
            self._write(tensor, left, kept)
            if any(key not in found or _differs(found[key], each).any() for key, each in expected.items()):
                raise Mismatch(
                    f"its `reset` does not put `{name}` back as it was before the first call, so later "
                    "calls start from other values; restore it from a copy"
                )

    def _host(self, tensor: Any) -> np.ndarray:
        return np.array(self.runtime.get(tensor))

    def _left(self, first: np.ndarray | None, tensor: Any) -> np.ndarray:
        if first is None or first.dtype.kind not in "fiub" or first.shape != tuple(tensor.shape):
            return np.array(False)
        return _differs(self._host(tensor), first)

    def _write(self, tensor: Any, where: np.ndarray, values: Any) -> None:
        """Nothing happens to a tensor that cannot be changed."""
        with contextlib.suppress(Exception):
            array = self._host(tensor)
            array[where] = values
            if isinstance(tensor, np.ndarray):
                np.copyto(tensor, array)
            else:
                self.runtime.overwrite(tensor, self.runtime.put(array, self.runtime.dtype(tensor)))


def _differs(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if found.shape != expected.shape:
        return np.array(True)
    if expected.dtype.kind != "f":
        return np.asarray(found != expected)
    finite = expected[np.isfinite(expected)].astype(np.float64)
    centre = np.median(finite) if finite.size else 0.0
    spread = np.median(np.abs(finite - centre)) if finite.size else 0.0
    # Values around a large offset, such as timestamps, may still lose half of their digits.
    floor = ROUNDING * spread + math.sqrt(np.finfo(expected.dtype).eps) * abs(centre)
    return ~np.isclose(found - centre, expected - centre, rtol=ROUNDING, atol=floor, equal_nan=True)


def tensors(roots: Iterable[Any], is_tensor: Callable[[Any], bool]) -> dict[str, Any]:
    """Those that the objects hold, by the names that lead to them. One may have several."""
    found: dict[str, Any] = {}
    # It holds the objects too, so that no id is used again.
    seen: dict[int, Any] = {}
    pending = deque(("", root) for root in roots)
    while pending and len(seen) < MOST_OBJECTS:
        path, item = pending.popleft()
        if isinstance(item, np.ndarray) or is_tensor(item):
            if not (hasattr(item, "is_deleted") and item.is_deleted()):
                found.setdefault(path.lstrip("."), item)
        elif id(item) not in seen:
            seen[id(item)] = item
            pending.extend((f"{path}.{name}".rstrip("."), each) for name, each in _members(item))
    return found


def _members(item: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(item, (list, tuple, deque)):
        return zip(range(MOST_OBJECTS), item)
    if isinstance(item, dict):
        return itertools.islice(item.items(), MOST_OBJECTS)
    if isinstance(item, functools.partial):
        return [("", item.func), ("args", item.args), ("", item.keywords)]
    if inspect.ismethod(item) or inspect.isbuiltin(item):
        return [("", item.__self__), ("", getattr(item, "__func__", None))]
    if inspect.isfunction(item):
        return _variables(item)
    if inspect.ismodule(item) or isinstance(item, type):
        return ()
    declared = [each for owner in type(item).__mro__ for each in vars(owner).items()]
    slots = [(name, getattr(item, name, None)) for name, each in declared if inspect.ismemberdescriptor(each)]
    functions = [(name, each) for name, each in declared if inspect.isfunction(each)]
    # A library's decorator may wrap the one that is called.
    methods = [("", each) for name, each in functions if name in ("__call__", "forward") or _is_theirs(each)]
    return [*getattr(item, "__dict__", {}).items(), *slots, *methods]


def _is_theirs(function: Any) -> bool:
    return not any(part in function.__code__.co_filename for part in NOT_THEIRS)


def _variables(function: Any) -> Iterable[tuple[str, Any]]:
    """Those of its closure and, unless it is a library's, the global ones that it names."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents
    if _is_theirs(function):
        for name in filter(function.__globals__.__contains__, code.co_names):
            yield name, function.__globals__[name]
