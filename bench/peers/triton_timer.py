"""Triton's `do_bench` on a call of torch or JAX."""

import functools
from unittest import mock

import torch
from triton.runtime import driver
from triton.testing import do_bench

from mlbench.worker.process.session import Session

# About as long as do_bench's own flush, during which the host gets ahead of the device.
SPIN_CYCLES = 200_000


def install(milliseconds: int) -> None:
    """In a worker: add the request `do_bench`."""

    def request(session: Session, cold: bool) -> float:
        call, args, backend = session.program.call, session.program.args, session.runtime.settings.backend
        return seconds(lambda: call(*args), backend, cold, milliseconds)

    Session.do_bench = request


def seconds(call, backend: str, cold: bool, milliseconds: int) -> float:
    """do_bench flushes the cache before every call. For a warm one, the GPU spins instead."""
    before = driver.active.clear_cache if cold else lambda _: torch.cuda._sleep(SPIN_CYCLES)
    with torch.cuda.stream(_stream(backend)), mock.patch.object(driver.active, "clear_cache", before):
        return do_bench(call, warmup=milliseconds / 4, rep=milliseconds, return_mode="median") / 1000


@functools.cache
def _stream(backend: str) -> torch.cuda.Stream:
    """The events must be on the stream that the kernels are on."""
    if backend == "torch":
        return torch.cuda.current_stream()
    import jax
    from jax.experimental.buffer_callback import buffer_callback

    found = []
    x = jax.numpy.zeros(1)
    jax.jit(buffer_callback(lambda context, *_: found.append(context.stream), x))(x).block_until_ready()
    return torch.cuda.ExternalStream(found[0])
