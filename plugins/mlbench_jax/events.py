"""CUDA events on JAX's stream. JAX has none of its own, but exposes the stream to a callback."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, Callable

import jax
from jax.experimental.buffer_callback import buffer_callback

HEAD_START_MICROSECONDS = 50_000


class _Stopwatch:
    """The events are recorded by programs of their own, which are launched in order with the work."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._start, self._end = ctypes.c_void_p(), ctypes.c_void_p()
        self._elapsed: float | None = None
        self._token = jax.numpy.zeros(1)
        self._begin, self._finish = self._program(self._on_begin), self._program(self._on_finish)
        # Compile them now: in a measurement, that would outlast the delay.
        self.seconds(tuple)

    def seconds(self, work: Callable[[], Any]) -> float | None:
        """See `Runtime.device_seconds`."""
        self._begin(self._token)
        work()
        self._finish(self._token).block_until_ready()
        return self._elapsed

    def _program(self, action: Callable[[ctypes.c_void_p], None]) -> Callable[..., Any]:
        return jax.jit(buffer_callback(lambda on, *_: action(ctypes.c_void_p(on.stream)), self._token))

    def _on_begin(self, stream: ctypes.c_void_p) -> None:
        if not self._start:
            for event in (self._start, self._end):
                self._call("cuEventCreate", ctypes.byref(event), 0)
        self._call("cuLaunchHostFunc", stream, ctypes.CDLL(None).usleep, HEAD_START_MICROSECONDS)
        self._call("cuEventRecord", self._start, stream)

    def _on_finish(self, stream: ctypes.c_void_p) -> None:
        self._call("cuEventRecord", self._end, stream)
        overtaken = self._driver.cuEventQuery(self._start) == 0
        self._call("cuEventSynchronize", self._end)
        milliseconds = ctypes.c_float()
        self._call("cuEventElapsedTime", ctypes.byref(milliseconds), self._start, self._end)
        self._elapsed = None if overtaken else milliseconds.value / 1000

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {status}")


stopwatch = functools.lru_cache(maxsize=None)(_Stopwatch)
