"""Setting up torch.compile. Importing the compiler takes seconds, so only `compile=jit` imports this."""

import contextlib
import inspect
import logging
import os
from typing import Any, Mapping

import torch
import torch._dynamo
import torch._inductor.compile_fx
from torch._dynamo.utils import counters
from torch._inductor import codecache, exc, utils

from mlbench.worker import Function, Unavailable, Unsupported
from mlbench_torch import compile_options

SWITCHES = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE")

# Dynamo reads `freezing` from the global config as it traces, so an option of torch.compile comes too late.
_freezing = contextlib.ExitStack()


def start(folder: str, cpu: bool) -> None:
    """Compile into the case's own cache, in this process, and fail rather than fall back to eager."""
    for switch in SWITCHES:
        if os.environ.get(switch) == "1":
            raise Unsupported(f"{switch}=1 turns torch.compile off; unset it or use compile=eager")
    if cpu:
        _probe_cpu()
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(folder, "inductor")
    os.environ["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")
    _freezing.close()
    if counters:
        # This process has compiled for another case.
        if clear := getattr(utils, "clear_caches", None) or getattr(utils, "clear_inductor_caches", None):
            clear()
        torch._dynamo.reset()
        counters.clear()
    torch._dynamo.config.suppress_errors = False
    if hasattr(torch._dynamo.config, "fail_on_recompile_limit_hit"):
        torch._dynamo.config.fail_on_recompile_limit_hit = True
    else:
        logging.getLogger("torch._dynamo.convert_frame").addFilter(_fail_at_limit)
    # A pool of compile workers would outlive the compilation, and keep running while others are timed.
    torch._inductor.config.compile_threads = 1


def compile(function: Function, whole: bool, options: Mapping[str, Any]) -> Function:
    """Of `options`, those that are no arguments of torch.compile are Inductor's."""
    arguments, others = compile_options.split(options, whole)
    if inspect.isfunction(function) and function.__module__ == "torch.nn.functional":
        # Dynamo in 2.3 fails on the wrapper that it would put around one of these.
        function = _wrapped(function)
    try:
        if others and "mode" in arguments:
            # It takes a mode or options, and a mode is short for some options.
            others = {**torch._inductor.list_mode_options(arguments.pop("mode")), **others}
        if others.get("freezing"):
            _freezing.enter_context(torch._inductor.config.patch(freezing=True))
        return torch.compile(function, **arguments, **({"options": others} if others else {}))
    except RuntimeError as error:
        # After an unknown option it lists the hundreds that it knows.
        raise Unsupported(
            f"torch.compile refuses compile_options: {str(error).partition(', known options')[0]}"
        ) from error


def _wrapped(function: Function) -> Function:
    return lambda *args, **named: function(*args, **named)


def frozen(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor as a parameter, which Inductor from now on takes for a constant, and may pack."""
    _freezing.enter_context(torch._inductor.config.patch(freezing=True))
    return torch.nn.Parameter(tensor, requires_grad=False)


def require_graph() -> None:
    """Raise Unsupported if no graph has been compiled since `start`."""
    if not counters["stats"]["unique_graphs"]:
        raise Unsupported("torch.compile found nothing to compile and ran it eagerly; use compile=eager")


def _fail_at_limit(record: logging.LogRecord) -> bool:
    """Before 2.7 a function that has recompiled too often goes on eagerly, with only this warning."""
    if str(record.msg).startswith("torch._dynamo hit config."):
        raise RuntimeError(record.getMessage())
    return True


def _probe_cpu() -> None:
    """Have Inductor build the test programs that detect the CPU's instruction set.

    That is a cost per machine, not per case, so it runs before the cache moves to the case's folder.
    """
    try:
        # Before 2.5 it is part of `codecache`.
        getattr(torch._inductor, "cpu_vec_isa", codecache).pick_vec_isa()
    except exc.InvalidCxxCompiler as error:
        raise Unavailable("torch.compile found no C++ compiler; install g++ or use compile=eager") from error
