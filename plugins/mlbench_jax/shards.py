"""Parts of a graph on GPUs or logical CPU devices.

A compiled function keeps to one set of devices, so each part is compiled by itself, backward too, and the
host hands values on. Differentiating across the compiled parts instead would trace them again on every call.
"""

from __future__ import annotations

import functools
from typing import Any, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mlbench.worker import Function, Graph, Optimizer, Unavailable, leaves
from mlbench.worker.parts import shards
from mlbench.worker.parts.shards import Schedule, names
from mlbench.worker.parts.training import Trainer
from mlbench_jax.runtime import JaxRuntime
from mlbench_jax.training import describe, initial_state, updated


class Shards(shards.Shards):
    runtime: JaxRuntime

    def find_devices(self, count: int) -> list[Any]:
        devices = jax.devices(self.runtime.device.platform)
        found = devices[devices.index(self.runtime.device) :][:count]
        if len(found) < count:
            raise Unavailable(
                f"shards={count}, but JAX finds {len(found)} device(s), starting at {found[0]}; use fewer "
                "shards"
            )
        return found

    def mover(self, device: Any) -> Function:
        return functools.partial(jax.device_put, device=device)

    def on(self, device: Any, part: Graph) -> Function:
        return self._compiled(device, self.runtime.function(part))

    def where(self, tensor: Any) -> str:
        (device,) = tensor.devices()
        return f"{'cpu' if device.platform == 'cpu' else 'cuda'}:{device.id}"

    def _compiled(self, device: Any, function: Function) -> Function:
        keys, compiled = self.runtime.keys, self.runtime.forward(function)
        if keys.key is None:
            return compiled

        def call(*inputs: Any) -> Any:
            keys.key = jax.device_put(keys.key, device)
            return compiled(*inputs)

        return call

    def forward(self) -> Function:
        return self.function()

    def backward(self, inputs: Sequence[Any], wrt: Sequence[int], floats: Sequence[int]) -> Function:
        graph, schedule = self.graph, Schedule()
        sources = [graph.inputs[index].name for index in wrt]
        active, passes = set(sources), []
        for shard, part in enumerate(self.parts):
            chosen = [index for index, tensor in enumerate(part.inputs) if tensor.name in active]
            active.update(tensor.name for tensor in part.outputs if tensor.is_float)
            halves = _Halves(self.runtime.function(part), part, chosen)
            taken, saved = self.brought(schedule, shard), f"saved@{shard}"
            call = self._compiled(self.devices[shard], halves.forward)
            schedule.add(call, taken, [*names(part.outputs), saved])
            passes.append((shard, part, halves, [saved, *taken]))

        seeds = {graph.outputs[index].name: f"cotangent@{index}" for index in floats}
        sums = dict(seeds)
        for shard, part, halves, kept in reversed(passes):
            halves.seeded = [tensor.name in sums for tensor in part.outputs if tensor.is_float]
            cotangents = [sums[name] for name in names(part.outputs) if name in sums]
            targets = [part.inputs[index].name for index in halves.chosen]
            if targets:
                found = [f"{name}@gradient{shard}" for name in targets]
                schedule.add(self._compiled(self.devices[shard], halves.backward), kept + cotangents, found)
                for name, gradient in zip(targets, found):
                    sums[name] = self._gathered(schedule, gradient, shard, name, sums.get(name))

        count = len(graph.outputs)
        results = [*names(graph.outputs), *(sums[name] for name in sources)]
        schedule.add(lambda *found: (found[:count], found[count:]), results, ["result"])
        return schedule.function([*names(graph.inputs), *seeds.values()], ["result"])

    def _gathered(self, schedule: Schedule, gradient: str, shard: int, name: str, so_far: str | None) -> str:
        """Bring one part's gradient to its tensor's device, and add it to that of the later parts."""
        if self.homes[name] != shard:
            schedule.add(self.mover(self.devices[self.homes[name]]), [gradient], [f"{gradient}@home"])
            gradient = f"{gradient}@home"
        if so_far is None:
            return gradient
        schedule.add(jnp.add, [so_far, gradient], [f"{gradient}@sum"])
        return f"{gradient}@sum"

    def trainer(self, weights: Sequence[Any], data: Sequence[Any], optimizer: Optimizer) -> Trainer:
        return _ShardedTrainer(self, weights, data, optimizer)


class _Halves:
    """A part's forward and backward passes. The forward pass also returns the residuals."""

    def __init__(self, function: Function, part: Graph, chosen: list[int]) -> None:
        self.function, self.chosen = function, chosen
        self.outputs = part.outputs
        # For each float output, whether it gets a cotangent.
        self.seeded: list[bool] = []

    def forward(self, *inputs: Any) -> Any:
        def differentiable(*values: Any) -> Any:
            given = dict(zip(self.chosen, values))
            outputs = leaves(self.function(*(given.get(index, x) for index, x in enumerate(inputs))))
            floats = [value for value, tensor in zip(outputs, self.outputs) if tensor.is_float]
            return [value for value, seeded in zip(floats, self.seeded) if seeded], outputs

        _, pull_back, outputs = jax.vjp(differentiable, *(inputs[i] for i in self.chosen), has_aux=True)
        saved, self._structure = jax.tree.flatten(pull_back)
        # Returning an input, such as a weight, would copy it.
        positions = {id(value): index for index, value in enumerate(inputs)}
        self._sources, self._count = [positions.get(id(value)) for value in saved], len(inputs)
        return (*outputs, [None if id(value) in positions else value for value in saved])

    def backward(self, saved: list[Any], *values: Any) -> Any:
        saved = [value if index is None else values[index] for value, index in zip(saved, self._sources)]
        gradients = jax.tree.unflatten(self._structure, saved)(list(values[self._count :]))
        return gradients[0] if len(gradients) == 1 else gradients


class _ShardedTrainer(Trainer):
    """Each device keeps and updates its own weights."""

    def __init__(
        self, shards: Shards, weights: Sequence[Any], data: Sequence[Any], optimizer: Optimizer
    ) -> None:
        super().__init__(shards.runtime, optimizer)
        self.args, self.description = tuple(data), describe(optimizer)
        self._differentiate = shards.backward([*weights, *data], range(len(weights)), [0])
        self._one = shards.place(np.ones(()), shards.graph.outputs[0])
        self._initial = [np.array(weight) for weight in weights]
        homes = [shards.homes[tensor.name] for tensor in shards.graph.inputs[: len(weights)]]
        self._owned = {
            shards.devices[shard]: [index for index, home in enumerate(homes) if home == shard]
            for shard in sorted(set(homes))
        }
        self._update: Function = functools.partial(updated, optimizer)
        if shards.runtime.settings.compile == "jit":
            self._update = jax.jit(self._update, donate_argnums=0)
        self.call = self._step
        self.reset()

    def _step(self, *data: Any) -> Any:
        loss, gradients = self._differentiate(*self._weights, *data, self._one)
        for device, owned in self._owned.items():
            self._keep(device, self._update(self._states[device], [gradients[index] for index in owned]))
        return loss, list(self._states.values())

    def _keep(self, device: Any, state: Any) -> None:
        self._states[device] = state
        for index, weight in zip(self._owned[device], state[0]):
            self._weights[index] = weight

    def weights(self) -> Sequence[Any]:
        return self._weights

    def gradients(self) -> Sequence[Any]:
        return self._differentiate(*self._weights, *self.args, self._one)[1]

    def reset(self) -> None:
        self._states: dict[Any, Any] = {}
        self._weights: list[Any] = [None] * len(self._initial)
        for device, owned in self._owned.items():
            self._keep(device, initial_state(self.optimizer, [self._initial[i] for i in owned], device))
