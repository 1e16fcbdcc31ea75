"""The user's callable as a program, in each mode."""

from __future__ import annotations

import time
from typing import Any, Mapping, Sequence

import numpy as np

from mlbench.worker import FLOATS, Failure, Function, Program, Settings, Unsupported, leaves, parts, values
from mlbench.worker.parts import training
from mlbench.worker.rechecks import probes
from mlbench.worker.rechecks.caller import Caller
from mlbench.worker.user.calls import PARTS_OF_COMPLEX, VIEW_NOTE, Calls, is_view


class Programs:
    """`weights` are the trainable tensors that `function` reads by itself, by name.

    For `snapshot`, see `Module.snapshot`.
    """

    def __init__(
        self, calls: Calls, function: Function, weights: Mapping[str, Any], snapshot: Function | None = None
    ) -> None:
        self.calls, self.runtime = calls, calls.runtime
        self.written, self.function = function, calls.adapted(function)
        self.weights, self.snapshot = weights, snapshot
        # The shape and dtype of each float output, by its number.
        self._outputs: dict[int, tuple[tuple[int, ...], str]] = {}
        self._probe_seconds = 0.0
        if self.runtime.settings.mode in ("grad", "train"):
            self._probe()

    def _probe(self) -> None:
        """A plain call shows the outputs, whose cotangents or targets must be made before the timed one."""
        inputs = self.calls.inputs()
        start = time.perf_counter()
        result = self.function(*inputs)
        self.runtime.wait(result)
        if self.runtime.settings.compile == "eager":
            # Whatever the code does only once, such as compiling its own kernel, has just been done.
            self._probe_seconds = time.perf_counter() - start
        self.calls.require_unchanged(inputs)
        self._require_one_loss(result)
        self._tensors_only(result)
        for index, output in enumerate(filter(self.calls.is_tensor, self.calls.tensors(result))):
            dtype = self.runtime.dtype(output)
            if dtype in PARTS_OF_COMPLEX:
                raise Unsupported(
                    f"{self.calls.code} returns {dtype}, and only real floats are differentiated; return "
                    "the real and imaginary parts, or use mode=infer"
                )
            if dtype in FLOATS:
                self._outputs[index] = tuple(output.shape), dtype
        if not (self._outputs and (self.calls.floats or self.weights)):
            raise Unsupported(
                "there is nothing to differentiate: that takes a float input or weight, and a float "
                "output; use mode=infer"
            )

    def _require_one_loss(self, result: Any) -> None:
        if self.calls.gives_loss and (shape := tuple(getattr(result, "shape", ()))):
            raise Failure(f"the loss must be one number, but has the shape {list(shape)}; take its mean")

    def _tensors_only(self, result: Any) -> None:
        """A framework's gradients know nothing of the numbers and other objects in a model's result."""
        calls, function = self.calls, self.function
        if all(map(calls.is_tensor, leaves(result))):
            return

        def tensors(*inputs: Any) -> Any:
            found = function(*inputs)
            if calls.calling.outputs:
                return [[leaf for leaf in leaves(each) if calls.is_tensor(leaf)] for each in found]
            return [leaf for leaf in calls.tensors(found) if calls.is_tensor(leaf)]

        self.function = tensors

    def build(self) -> Program:
        train = self._train if self.weights else self._train_without_weights
        mode = self.runtime.settings.mode
        program = {"infer": self._infer, "eval": self._infer, "grad": self._grad, "train": train}[mode]()
        program.compile_seconds += self._probe_seconds
        self.calls.name_crossed_inputs(program, self.written)
        if passed := self.calls.calling.passed(self.written, list(self.calls.dtypes)):
            program.details["passed"] = passed
        if mode == "train" and self.weights and self._may_return_its_loss():
            program.caveats["loss"] = (
                "it returns a single number, which is trained towards a random target by squared error; if "
                "that number is already the loss, name it with `loss` (`loss: 0` is the first output)"
            )
        return self.calls.guard(program)

    def _may_return_its_loss(self) -> bool:
        return not self.calls.gives_loss and any(shape == () for shape, _ in self._outputs.values())

    def _infer(self) -> Program:
        calls, inputs = self.calls, self.calls.inputs()

        def evidence(result: Any) -> dict[str, np.ndarray]:
            if any(is_view(output, given) for output in calls.tensors(result) for given in inputs):
                program.notes.append(VIEW_NOTE)
            self._require_one_loss(result)
            program.output_names = calls.names(result)
            return calls.outputs(result)

        program = Program(self.runtime.forward(self.function), inputs, evidence, fresh_args=calls.inputs)
        program.flatten = calls.tensors
        program.read = lambda result, _: calls.outputs(result)
        return program

    def _grad(self) -> Program:
        function, count = self.function, len(self.calls.dtypes)
        weights = tuple(self.weights.values())
        wrt = [*self.calls.floats, *range(count, count + len(weights))]

        def with_weights(*args: Any) -> Any:
            return function(*args[:count])

        def build() -> tuple[Any, tuple[Any, ...]]:
            args = (*self.calls.inputs(), *weights)
            call = self.runtime.backward(with_weights if weights else function, args, wrt, [*self._outputs])
            return call, (*args, *self._for_outputs(values.cotangent))

        def evidence(result: Any) -> dict[str, np.ndarray]:
            return {**self.calls.outputs(result[0]), **self._gradients(result[1])}

        # New arguments go through `backward` too, since it may have to mark them.
        return Program(
            *build(),
            evidence=evidence,
            read=lambda result, _: evidence(result),
            fresh_args=lambda: build()[1],
        )

    def _train(self) -> Program:
        runtime, names = self.runtime, list(self.weights)
        make = parts.load(runtime.backend, training.TrainingPart).trainer
        trainer = make(
            runtime, self._loss(len(names)), list(self.weights.values()), self._data(), runtime.job.optimizer
        )

        def evidence(_: Any) -> dict[str, np.ndarray]:
            restore = self.snapshot() if self.snapshot else None
            found = training.evidence(runtime, trainer, names, snapshot=self.snapshot)
            caller = Caller(runtime, self._gradients_of(trainer, restore), resets=False)
            return {**found, **probes.roughness(caller, self.calls.dtypes, found)}

        return Program(
            trainer.call,
            trainer.args,
            evidence,
            read=lambda result, _: {"loss": training.loss_of(runtime, result)},
            reset=trainer.reset,
            fresh_args=self._data,
            details={"optimizer": trainer.description},
            notes=trainer.notes(),
        )

    def _gradients_of(self, trainer: training.Trainer, restore: Function | None) -> Program:
        """The weights' gradients on any data, without a step."""

        def call(*data: Any) -> Sequence[Any]:
            timed, trainer.args = trainer.args, data
            try:
                return trainer.gradients()
            finally:
                trainer.args = timed

        def read(result: Any, *_: Any) -> dict[str, np.ndarray]:
            return {f"grad.{name}": self.calls.host(each) for name, each in zip(self.weights, result)}

        return Program(call, trainer.args, read, read=read, reset=restore, fresh_args=self._data)

    def _train_without_weights(self) -> Program:
        settings, loss = self.runtime.settings, self._loss(0)
        if settings.optimizer != Settings.optimizer or settings.learning_rate:
            raise Unsupported(
                f"{self.calls.code} has no weights for {settings.optimizer} to update; leave optimizer and "
                "learning_rate at their defaults, or return a module from a `factory`"
            )
        # A sum of losses has the widest of their dtypes.
        dtypes = {dtype for _, dtype in self._outputs.values()}
        dtype = "float64" if "float64" in dtypes else "float32" if len(dtypes) > 1 else min(dtypes)

        def build() -> tuple[Any, tuple[Any, ...]]:
            data = self._data()
            call = self.runtime.backward(loss, data, self.calls.floats, [0])
            return call, (*data, self.runtime.put(values.rounded(np.ones(()), dtype), dtype))

        def evidence(result: Any) -> dict[str, np.ndarray]:
            return {"loss": self.calls.host(result[0]), **self._gradients(result[1])}

        return Program(
            *build(),
            evidence=evidence,
            read=lambda result, _: evidence(result),
            fresh_args=lambda: build()[1],
            details={"optimizer": "none: it has no trainable weights, so only its inputs are differentiated"},
        )

    def _loss(self, skipped: int) -> Function:
        """The user's loss, or the mean squared error, of `skipped` ignored arguments and then `_data`."""
        function, end, floats = self.function, skipped + len(self.calls.dtypes), list(self._outputs)
        if self.calls.gives_loss:
            return lambda *args: function(*args[skipped:])
        error = parts.load(self.runtime.backend, training.TrainingPart).mean_squared_error

        def loss(*args: Any) -> Any:
            outputs = leaves(function(*args[skipped:end]))
            total = error(outputs[floats[0]], args[end])
            for index, target in zip(floats[1:], args[end + 1 :]):
                total = total + error(outputs[index], target)
            return total

        return loss

    def _data(self) -> tuple[Any, ...]:
        return (*self.calls.inputs(), *([] if self.calls.gives_loss else self._for_outputs(values.target)))

    def _for_outputs(self, draw: Function) -> list[Any]:
        seed, outputs = self.runtime.settings.seed, self._outputs.items()
        return [self.calls.put(draw(seed, index, shape, dtype), dtype) for index, (shape, dtype) in outputs]

    def _gradients(self, gradients: Sequence[Any]) -> dict[str, np.ndarray]:
        names = [*(list(self.calls.dtypes)[index] for index in self.calls.floats), *self.weights]
        return {f"grad.{name}": self.calls.host(gradient) for name, gradient in zip(names, gradients)}
