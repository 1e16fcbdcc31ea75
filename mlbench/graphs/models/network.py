"""A graph builder that also knows how each input and weight is drawn, and the layers that models share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlbench.graphs.builder import Builder
from mlbench.worker import Tensor

# Biases are small but not zero, and scales near 1 but not 1, so that a check notices if one is ignored.
BIAS_SCALE = 0.1
NORM_SCALES = (0.8, 1.2)
# A ReLU halves the mean square of its input.
RELU_GAIN = math.sqrt(2)

Bounds = tuple[float, float] | None


@dataclass(frozen=True)
class Draw:
    """Uniform in `bounds`, or else normal with the deviation `scale`."""

    bounds: Bounds = None
    scale: float = 1.0


class Network(Builder):
    def __init__(self, dtype: str, training: bool = False) -> None:
        super().__init__(dtype)
        # Whether gradients will be taken.
        self.training = training
        # Inputs that are not listed are standard normal.
        self.draws: dict[str, Draw] = {}

    def data(
        self, name: str, shape: Sequence[int], dtype: str | None = None, bounds: Bounds = None
    ) -> Tensor:
        self.draws[name] = Draw(bounds)
        return self.input(name, shape, dtype)

    def parameter(
        self, name: str, shape: Sequence[int], scale: float = 1.0, bounds: Bounds = None, frozen: bool = False
    ) -> Tensor:
        tensor = self.weight(name, shape, frozen)
        self.draws[tensor.name] = Draw(bounds, scale)
        return tensor

    def bias(self, width: int) -> Tensor:
        return self.parameter("bias", [width], BIAS_SCALE)

    def dense(self, name: str, x: Tensor, width: int, gain: float = 1.0) -> Tensor:
        """A layer whose output has about `gain` times its input's standard deviation."""
        with self.scope(name):
            w = self.parameter("weight", [x.shape[-1], width], gain / math.sqrt(x.shape[-1]))
            return self.apply("fc", x, w, self.bias(width))

    def norm(self, name: str, op: str, x: Tensor, width: int, gain: float = 1.0, **args: int) -> Tensor:
        with self.scope(name):
            scale = self.parameter("scale", [width], bounds=(gain * NORM_SCALES[0], gain * NORM_SCALES[1]))
            return self.apply(op, x, scale, self.bias(width), **args)


def cross_entropy(net: Network, logits: Tensor) -> Tensor:
    """The mean over rows, against seeded labels."""
    labels = net.data("labels", logits.shape[:-1], "int32", (0, logits.shape[-1]))
    return net.apply("reduce_mean", net.apply("softmax_with_cross_entropy", logits, labels))
