"""Turning a function into a static graph with paddle.jit.to_static."""

import functools
import inspect

import paddle
from paddle.jit.dy2static import utils

from mlbench.worker import Function, Unsupported, define


def require_cinn() -> None:
    """Without CINN, to_static would quietly run the plain graph."""
    if hasattr(utils, "infer_use_cinn_backend"):
        has_cinn = utils.infer_use_cinn_backend(utils.Backend.CINN, paddle.static.BuildStrategy())
    else:
        has_cinn = paddle.is_compiled_with_cinn()
    if not has_cinn:
        raise Unsupported(
            "compile=jit needs CINN, Paddle's compiler, for gradients or on a GPU. This build of "
            "paddle has no CINN, or it is turned off; use compile=graph"
        )


def traced(function: Function, count: int) -> Function:
    """A function of `count` tensors that to_static runs as it is, without rewriting its source."""
    names = ", ".join(f"t{index}" for index in range(count))
    lines = [f"def step({names}):", f"    return function({names})"]
    return paddle.jit.not_to_static(define("step", lines, {"function": function}))


def static(function: Function, cinn: bool) -> Function:
    def convert(target: Function) -> Function:
        # Without full_graph, Paddle leaves small graphs, and any part that it cannot convert, eager.
        return paddle.jit.to_static(target, backend="CINN" if cinn else None, full_graph=True)

    if _convertible(function):
        return convert(function)
    # Only the first call tells how many parameters the wrapper needs.
    converted = functools.lru_cache(maxsize=None)(lambda count: convert(traced(function, count)))
    return lambda *args: converted(len(args))(*args)


def _convertible(function: Function) -> bool:
    """Whether to_static takes it directly. It needs source to rewrite, and named parameters."""
    if isinstance(function, paddle.nn.Layer):
        return True
    if not (inspect.isfunction(function) or inspect.ismethod(function)) or function.__name__ == "<lambda>":
        return False
    return not function.__code__.co_flags & inspect.CO_VARARGS
