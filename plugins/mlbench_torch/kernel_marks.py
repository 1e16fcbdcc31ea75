"""Showing Inductor's kernels to the profiler, with the scopes that they came from.

Inductor's own switch for this changes each kernel's C++ and names no scope. These marks go into the Python
that calls the kernels, so the profiled kernels are the ones that were timed.
"""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Iterator

import torch._functorch.config
from torch._inductor import config, ir, scheduler, utils
from torch._inductor.codegen import cpp
from torch._inductor.virtualized import V

_serial = itertools.count()


def install() -> None:
    # The cached graphs have no marks.
    config.fx_graph_cache = False
    torch._functorch.config.enable_autograd_cache = False
    call_kernel, call_extern = cpp.KernelGroup.call_kernel, scheduler.ExternKernelSchedulerNode.codegen

    def kernel(group: Any, wrapper: Any, name: str) -> None:
        with _marked(wrapper, name, list(group.scheduled_nodes)):
            call_kernel(group, wrapper, name)

    def extern(node: Any, wrapper: Any) -> None:
        if isinstance(node.node, ir.MultiOutput):
            # This only picks an item from a tuple.
            return call_extern(node, wrapper)
        with _marked(wrapper, "while_loop" if isinstance(node.node, ir.WhileLoop) else "call", [node]):
            return call_extern(node, wrapper)

    cpp.KernelGroup.call_kernel = kernel
    scheduler.ExternKernelSchedulerNode.codegen = extern


@contextlib.contextmanager
def _marked(wrapper: Any, name: str, nodes: list[Any]) -> Iterator[None]:
    """Put the lines that are generated inside this under a mark such as "cpp_fused_add_0 TAG"."""
    # A library call's `origins` also has the views and copies that feed it, whatever their scope.
    own = getattr(nodes[0].node, "fx_node", None)
    origins = [own] if own is not None and _tag(own) else utils.aggregate_origins(nodes)
    # In a loop body, origins include nodes from outside it. An untagged mark gets the loop's scope.
    origins = [origin for origin in origins if origin.graph is V.graph.graph]
    words = [name, *sorted(set(filter(None, map(_tag, origins))))]
    mark = f"mlbench_mark{next(_serial)}"
    wrapper.writeline(f"{mark} = torch._C._profiler._RecordFunctionFast({' '.join(words)!r})")
    wrapper.writeline(f"{mark}.__enter__()")
    yield
    wrapper.writeline(f"{mark}.__exit__(None, None, None)")


def _tag(node: Any) -> str | None:
    return node.meta.get("custom", {}).get("mlbench")
