"""ResNet v1, as in Graphcore's synthetic benchmark: a stage's stride is on its first convolution."""

import math
from dataclasses import dataclass
from typing import Any

from mlbench.errors import Invalid
from mlbench.graphs.models.network import RELU_GAIN, Network, cross_entropy
from mlbench.graphs.models.record import Model
from mlbench.graphs.operators.arguments import Argument, choice, count, reader
from mlbench.worker import Tensor


@dataclass(frozen=True)
class Size:
    # Blocks per stage. The first stage is as wide as the stem, and each later one twice the one before.
    blocks: tuple[int, ...]
    width: int = 64
    shortcut: str = "b"
    bottleneck: bool = False


SIZES = {
    **{6 * n + 2: Size((n, n, n), width=16, shortcut="a") for n in (1, 2, 3, 5, 7, 9, 18)},
    18: Size((2, 2, 2, 2)),
    34: Size((3, 4, 6, 3)),
    50: Size((3, 4, 6, 3), bottleneck=True),
    101: Size((3, 4, 23, 3), bottleneck=True),
    152: Size((3, 8, 36, 3), bottleneck=True),
}
CHOICES = ", ".join(map(str, sorted(SIZES)))
_size = reader(lambda value: type(value) is int and value in SIZES, f"choose from {CHOICES}")


class _Layers:
    def __init__(self, net: Network, size: Size, norm: str, norm_groups: int, shortcut: str) -> None:
        self.net, self.size, self.groups = net, size, norm_groups
        # A trained batch norm is folded into the convolution before it.
        self.norm = "none" if norm == "batch" and not net.training else norm
        self.shortcut = size.shortcut if shortcut == "auto" else shortcut

    def conv(self, name: str, x: Tensor, width: int, kernel: int, stride: int, gain: float) -> Tensor:
        """A convolution with its norm, or else with a bias. Its output's deviation is about `gain`."""
        net, shape = self.net, [width, x.shape[1], kernel, kernel]
        with net.scope(name):
            spread = (gain if self.norm == "none" else RELU_GAIN) / math.sqrt(math.prod(shape[1:]))
            w = net.parameter("weight", shape, spread)
            if self.norm == "none":
                return net.apply("conv2d", x, w, net.bias(width), stride=stride, padding="same")
            y = net.apply("conv2d", x, w, stride=stride, padding="same")
            if self.norm == "group":
                groups = min(self.groups, width)
                if width % groups:
                    raise Invalid(
                        "args.norm_groups",
                        f"{groups} does not divide {width} channels; give a number that does",
                    )
                return net.norm("norm", "group_norm", y, width, gain, groups=groups)
            if math.prod(y.shape) == width:
                problem = (
                    "at this size, batch norm gets only one value per channel; raise image_size or batch_size"
                )
                raise Invalid("args.image_size", problem)
            return net.norm("norm", "batch_norm", y, width, gain)

    def block(self, x: Tensor, width: int, stride: int) -> Tensor:
        convs = [(width, 1), (width, 3), (4 * width, 1)] if self.size.bottleneck else [(width, 3)] * 2
        y = x
        for number, (inner, kernel) in enumerate(convs[:-1]):
            y = self.conv(f"conv{number}", y, inner, kernel, 1 if number else stride, RELU_GAIN)
            y = self.net.apply("relu", y)
        # Unscaled, each block would double the variance, and a deep network would overflow float16.
        y = self.conv(f"conv{len(convs) - 1}", y, *convs[-1], 1, 1 / math.sqrt(sum(self.size.blocks)))
        y = self.net.apply("elementwise_add", y, self._bypass(x, y.shape[1], stride))
        return self.net.apply("relu", y)

    def _bypass(self, x: Tensor, width: int, stride: int) -> Tensor:
        if width == x.shape[1] and self.shortcut != "c":
            return x
        if self.shortcut != "a":
            return self.conv("shortcut", x, width, 1, stride, RELU_GAIN)
        if stride > 1:
            x = self.net.apply("pool2d", x, type="avg", kernel=1, stride=stride)
        return self.net.apply("pad", x, axes=1, before=0, after=width - x.shape[1])


def _resnet(
    net: Network, batch: int, size: int, image_size: int, channels: int, classes: int, **options: Any
) -> Tensor:
    chosen = SIZES[size]
    layers = _Layers(net, chosen, **options)
    x = net.data("images", [batch, channels, image_size, image_size])
    with net.scope("stem"):
        x = net.apply("relu", layers.conv("conv", x, chosen.width, 7, 2, 1.0))
        x = net.apply("pool2d", x, type="max", kernel=3, stride=2, padding="same")
    for stage, blocks in enumerate(chosen.blocks):
        for block in range(blocks):
            with net.scope(f"stage{stage}/block{block}"):
                x = layers.block(x, chosen.width * 2**stage, 2 if stage and not block else 1)
    with net.scope("head"):
        return net.dense("", net.apply("reduce_mean", x, axis=[2, 3]), classes)


MODELS = (
    Model(
        "resnet",
        f"An image classifier. Sizes: {CHOICES}.",
        {
            "size": Argument(_size, 18),
            "image_size": count(224),
            "channels": count(4),
            "classes": count(1000, least=2),
            "norm": choice("batch", "group", "none"),
            "norm_groups": count(32),
            "shortcut": choice("auto", "a", "b", "c"),
        },
        _resnet,
        cross_entropy,
    ),
)
