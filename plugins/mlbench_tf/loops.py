"""Several batches in one compiled loop."""

from typing import Any, Sequence

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from mlbench.worker import Function
from mlbench.worker.parts.training import Trainer
from mlbench_tf.runtime import TensorFlowRuntime

DESCRIPTION = "tf.while_loop"


def _loop(runtime: TensorFlowRuntime, step: Function, first: Function, count: int) -> Function:
    """`step(turn, state, *args)` gives the next state, and `first()` the one to start from."""

    def batches(*args: Any) -> Any:
        def body(turn: Any, ticket: Any, state: Any) -> Any:
            batch = args
            if runtime.kernels.xla:
                # The barrier stops XLA from hoisting loop-invariant work, and a second counter, `ticket`,
                # keeps it in the loop. Passing `turn` through it would hide the trip count.
                ticket, *batch = xla.optimization_barrier(ticket, *args)
                ticket += 1
            with tf.control_dependencies([turn]):
                return turn + 1, ticket, step(turn, state, *batch)

        # One batch at a time, as on the other backends.
        return tf.while_loop(lambda turn, *_: turn < count, body, (0, 0, first()), parallel_iterations=1)[1:]

    # The ticket must be returned, or XLA would drop it from the barrier.
    compiled = runtime.compiled(batches)
    return lambda *args: compiled(*args)[1]


def repeated(runtime: TensorFlowRuntime, call: Any, args: Sequence[Any], count: int) -> Function:
    def empty() -> Any:
        results = call.get_concrete_function(*args).structured_outputs
        return tf.nest.map_structure(lambda result: tf.zeros(result.shape, result.dtype), results)

    return _loop(runtime, lambda turn, _, *batch: call(*batch), empty, count)


def training(runtime: TensorFlowRuntime, trainer: Trainer, count: int) -> Function:
    def step(turn: Any, losses: Any, *data: Any) -> Any:
        loss = tf.cast(trainer.call(*data), losses.dtype)
        return tf.tensor_scatter_nd_update(losses, tf.reshape(turn, (1, 1)), loss[None])

    dtype = "float64" if runtime.settings.dtype == "float64" else "float32"
    return _loop(runtime, step, lambda: tf.zeros(count, dtype), count)
