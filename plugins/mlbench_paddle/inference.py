"""Paddle's inference engine, which is `compile=jit` on the CPU."""

from __future__ import annotations

import contextlib
import tempfile
from dataclasses import dataclass
from typing import Any, Iterator, Sequence

import paddle
from paddle import inference, pir
from paddle.base import core
from paddle.base.dygraph.base import switch_to_static_graph
from paddle.static import pir_io

from mlbench.worker import Function, Unsupported, leaves
from mlbench_paddle import compiler, onednn

MODEL = "model"
# Older releases call it by its former name.
ONEDNN = "onednn" if hasattr(inference.Config, "enable_onednn") else "mkldnn"
# That engine cannot load a program without parameters.
NEEDS_A_PARAMETER = paddle.__version__.startswith("3.0.")
UNPACKED = (
    "its filters are inputs, so oneDNN rearranges them on every call, which a saved model avoids. To "
    "time that instead, use a layer, or an operator with weights=constant"
)


@dataclass
class Engine:
    # The predictor's own method. It takes a sequence of tensors and returns the function's leaves.
    run: Function
    threads: int
    notes: list[str]


def compiled(function: Function, args: Sequence[Any], threads: int, scratch: str) -> Engine:
    """The function for arguments like these. The tensors that it captures become the program's parameters."""
    program, outputs, parameters = _trace(function, args)
    operators = list(_operators(program))
    for op in filter(onednn.uses_batch_statistics, operators):
        # The engine turns `is_test` on, which this overrides.
        op.set_bool_attr("trainable_statistics", True)
    obstacle = onednn.obstacle(operators)
    repacks = not obstacle and onednn.has_fed_filters(operators)

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        _save(program, outputs, parameters, f"{folder}/{MODEL}")
        config, notes = inference.Config(folder, MODEL), []
        config.disable_gpu()
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(threads)
        if obstacle:
            getattr(config, f"disable_{ONEDNN}")()
            notes.append(f"paddle.inference runs it without oneDNN, its fast CPU kernels, since {obstacle}")
        else:
            getattr(config, f"enable_{ONEDNN}")()
        for name in onednn.wrong_passes(operators):
            config.delete_pass(name)
        if repacks:
            # The passes that place or fuse a convolution make it keep the first filter that it sees.
            # The flag below chooses oneDNN's kernels without them.
            config.enable_custom_passes(["depthwise_conv_onednn_pass"], True)
            notes.append(UNPACKED)
        threads = config.cpu_math_library_num_threads()
        with _flag(f"FLAGS_use_{ONEDNN}", repacks):
            return Engine(inference.create_predictor(config).run, threads, notes)


@contextlib.contextmanager
def _flag(name: str, value: bool) -> Iterator[None]:
    before = paddle.get_flags(name)
    paddle.set_flags({name: value})
    try:
        yield
    finally:
        paddle.set_flags(before)


def _trace(function: Function, args: Sequence[Any]) -> tuple[Any, list[Any], dict[str, Any]]:
    """The static program, its outputs, and the tensors that it captured, by their names in it."""
    specs = [paddle.static.InputSpec(x.shape, x.dtype, f"input{index}") for index, x in enumerate(args)]
    # Going through a wrapper keeps a layer's own hooks in the program.
    call = paddle.jit.dy2static.Call(function)
    step = compiler.traced(_with_a_parameter(call) if NEEDS_A_PARAMETER else call, len(args))
    try:
        traced = paddle.jit.to_static(step, specs, backend=None, full_graph=True).concrete_program
    except Exception as error:
        # An error that has nothing to do with the export is raised here, as it would be in eager mode.
        function(*args)
        cause = " ".join(str(error).strip().rpartition("\n\n")[2].split())
        raise Unsupported(
            f"it cannot be exported for paddle.inference ({cause}); use compile=eager"
        ) from error
    outputs = leaves(traced.outputs)
    if not (outputs and all(isinstance(output, pir.Value) for output in outputs)):
        raise Unsupported(
            "paddle.inference returns only tensors that it computes, and this code returns something "
            "else; use compile=eager"
        )
    parameters = {value.name: tensor for tensor, value in zip(*traced.parameters) if value.persistable}
    return traced.main_program, outputs, parameters


def _with_a_parameter(function: Function) -> Function:
    unused = paddle.zeros([1])

    def call(*args: Any) -> Any:
        pir.core._convert_into_value(unused)
        return function(*args)

    return call


def _save(program: Any, outputs: list[Any], parameters: dict[str, Any], prefix: str) -> None:
    """`paddle.jit.save` would turn dropout off, refuse an unused input, and save `x + 1` as `x`."""
    with paddle.static.program_guard(program):
        fetched = [(output, f"output{index}") for index, output in enumerate(outputs)]
        switch_to_static_graph(pir_io.append_pir_fetch_ops)(program, fetched)
    try:
        core.serialize_pir_program(program, f"{prefix}.json")
    except TypeError:
        # Older releases must be told the version of their own format.
        core.serialize_pir_program(program, f"{prefix}.json", pir_version=1)
    if names := sorted(parameters):
        tensors = [parameters[name].get_tensor() for name in names]
        core.save_combine_func(tensors, names, f"{prefix}.pdiparams", True, False, False)


def _operators(holder: Any) -> Iterator[Any]:
    """Of a program, with those in its loops and branches."""
    for block in holder.blocks if isinstance(holder, pir.Program) else holder.blocks():
        for op in block.ops:
            yield op
            yield from _operators(op)
