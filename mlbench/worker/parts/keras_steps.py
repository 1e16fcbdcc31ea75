"""The part `keras_steps`: what differs between Keras's backends."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, Sequence

from mlbench.worker.runtime import Function

if TYPE_CHECKING:
    from mlbench.worker.parts.keras_subject import Subject

__all__ = ["KerasStepsPart", "Steps"]

# The default `num_samples` of `loop=keras`, as in Keras's own layer benchmark.
DEFAULT_SAMPLES = 1000


class Steps:
    """A `model` is a compiled Keras model around the subject. A `batch` is its (inputs, targets)."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.runtime: Any = subject.runtime

    @staticmethod
    def start(runtime: Any) -> None:
        """Make Keras use the runtime's device."""

    def forward(self) -> Function:
        """The compiled inference call. It takes the inputs."""
        return self.runtime.forward(self.subject.function(training=False))

    def backward(self, inputs: Sequence[Any], cotangents: Sequence[Any]) -> tuple[Function, tuple[Any, ...]]:
        """A compiled call in training mode, and its arguments.

        It returns the outputs, and the gradients of the float inputs and then of the trainable weights.
        """
        raise NotImplementedError

    def train(self, model: Any) -> Function:
        """Keras's train function. It takes a sequence of one batch, and returns the logs."""
        model.make_train_function()
        return model.train_function

    def differentiate(self, model: Any) -> Function:
        """A function of a batch that gives the loss and the weights' gradients. It is never timed."""
        raise NotImplementedError

    def differentiate_inputs(self, model: Any) -> Function:
        """Give the model a train step that keeps the gradients of its float inputs, and updates nothing.

        Returns a function that gives the latest ones.
        """
        raise NotImplementedError

    def store(self) -> None:
        """Write any state that the compiled calls hold to Keras's variables."""

    def load(self) -> None:
        """The reverse of `store`."""

    def drew_random_numbers(self) -> bool:
        """Whether any call so far has drawn random numbers."""
        self.store()
        return self.subject.seeds_advanced()

    def rewind(self) -> None:
        """Reset the framework's own generator, if Keras draws from it."""

    def is_view(self, output: Any, source: Any) -> bool:
        """Whether an output lies in an input's memory."""
        raise NotImplementedError

    def confirm_compiled(self) -> None:
        """After the first call: raise Unsupported if nothing was compiled."""


class KerasStepsPart(Protocol):
    steps: type[Steps]
