"""Parts of a graph on GPUs or logical CPU devices, inside one tf.function."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from mlbench.worker import Function, Graph, Tensor, leaves
from mlbench.worker.parts import shards
from mlbench_tf.runtime import TensorFlowRuntime


class Shards(shards.Shards):
    runtime: TensorFlowRuntime

    def find_devices(self, count: int) -> list[Any]:
        # The runtime has made or chosen exactly these.
        return [d.name for d in tf.config.list_logical_devices("CPU" if self.runtime.gpu is None else "GPU")]

    def mover(self, device: Any) -> Function:
        return _scoped(device, tf.identity)

    def on(self, device: Any, part: Graph) -> Function:
        with tf.device(device):
            function = self.runtime.function(part)
        if self.runtime.kernels.xla:
            # An XLA program runs on one device, so each part is one.
            function = tf.function(function, autograph=False, jit_compile=True)
        return (_differentiable if self.runtime.kernels.gradients else _scoped)(device, function)

    def where(self, tensor: Any) -> str:
        spec = tf.DeviceSpec.from_string(tensor.backing_device)
        if spec.device_type == "CPU":
            return f"cpu:{spec.device_index}"
        return f"cuda:{tf.config.get_visible_devices('GPU')[spec.device_index].name.rpartition(':')[2]}"

    def function(self, outputs: Sequence[Tensor] | None = None) -> Function:
        return self.runtime.straight(super().function(outputs))

    def witness(self, function: Function) -> Function:
        return self.runtime.compiled(function)


def _scoped(device: str, function: Function) -> Function:
    def call(*inputs: Any) -> Any:
        with tf.device(device):
            return function(*inputs)

    return call


def _differentiable(device: str, function: Function) -> Function:
    """A tape runs the whole backward pass on one device, so each part has a tape of its own."""

    @tf.custom_gradient
    def taped(*inputs: Any) -> Any:
        floats = [tensor for tensor in inputs if tensor.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            outputs = function(*inputs)

        def backward(*cotangents: Any) -> list[Any]:
            pairs = [(o, c) for o, c in zip(leaves(outputs), cotangents) if o.dtype.is_floating]
            with tf.device(device):
                found = iter(
                    tape.gradient([o for o, _ in pairs], floats, [c for _, c in pairs]) if pairs else ()
                )
            return [next(found, None) if tensor.dtype.is_floating else None for tensor in inputs]

        return outputs, backward

    return _scoped(device, lambda *inputs: taped(*map(tf.convert_to_tensor, inputs)))
