"""Models as users write them."""

import dataclasses
import os

import torch
from torch import nn


@dataclasses.dataclass
class Ranked:
    logits: torch.Tensor
    hidden: torch.Tensor
    cache: object


class Cache:
    def __init__(self, keys):
        self.keys = keys


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.inner, self.head = nn.Embedding(100, 64), nn.Linear(64, 64), nn.Linear(64, 10)

    def forward(self, *, scales, tokens):
        hidden = self.inner(self.table(tokens) * scales[0]).tanh().mean(1) * scales[2]
        return Ranked(self.head(hidden), hidden, Cache(hidden))


def cross_entropy(outputs, inputs):
    return nn.functional.cross_entropy(outputs.logits, inputs["labels"])


def per_row(outputs, inputs):
    return outputs.logits.sum(1)


class Dense(nn.Linear):
    def __init__(self):
        super().__init__(8, 8)


class Number(Dense):
    def forward(self, x):
        return super().forward(x).sum().item()


class WithNumber(Dense):
    def forward(self, x):
        return 3, Cache(x), super().forward(x)


class OnlyCache(Dense):
    def forward(self, x):
        return Cache([Cache(super().forward(x))])


class Later(Dense):
    def forward(self, x):
        from concurrent.futures import Future

        future = Future()
        future.set_result(super().forward(x))
        return future


class Masked(Dense):
    def forward(self, x, mask=None):
        assert mask is None
        return super().forward(x)


def error(outputs, inputs):
    return (outputs - inputs["target"]).square().mean()


class WithoutInputs(Dense):
    def forward(self):
        return self.weight @ self.weight


class OwnLoss(Dense):
    def forward(self, x):
        return {"loss": super().forward(x).square().mean()}


class Branching(Dense):
    def forward(self, x):
        return x * 2 if x.sum() > 0 else x


class Eigenvalues(Dense):
    def forward(self, x):
        return torch.linalg.eigvalsh(x @ x.T)


class Noisy(Dense):
    def forward(self, x):
        return x + torch.randn_like(x)


class OtherWhenExported(Dense):
    def forward(self, x):
        y = super().forward(x)
        return {"first": y, "second": y * (2.001 if torch.compiler.is_exporting() else 2.0), "third": -y}


class Doubled(Dense):
    def forward(self, x):
        return 2 * super().forward(x)


def wider():
    return nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 8))


class Sensitive(nn.Module):
    """Each layer amplifies the rounding of those before it."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(64, 64) * 0.4)

    def forward(self, x):
        for _ in range(9):
            x = torch.sin(x @ self.weight)
        return x


class Configured(Dense):
    def __init__(self, path):
        super().__init__()
        with open(os.fspath(path)) as file:
            self.temperature = float(file.read())

    def forward(self, x):
        return super().forward(x) / self.temperature


def keras_model():
    import keras

    return keras.Sequential([keras.Input((8,)), keras.layers.Dense(4, activation="tanh")])


class Remembering(Dense):
    result = None

    def forward(self, x):
        if self.result is None:
            self.result = super().forward(x)
        return self.result.clone()


class NeedsUnitRows(Dense):
    def forward(self, x):
        assert torch.allclose(x.norm(dim=1), torch.ones(()), atol=1e-4), "rows must have length 1"
        return super().forward(x)


class Rounded(Dense):
    def forward(self, x):
        return super().forward(x.bfloat16().float())


class OnlyBiases(Dense):
    def __init__(self, uses_inputs):
        super().__init__()
        self.share = 0.02 * uses_inputs

    def forward(self, x):
        return torch.arange(8.0) + self.share * super().forward(x) * 10


class Span(Dense):
    def __init__(self, order=("start", "end"), crossed=False):
        super().__init__()
        self.order, self.crossed = order, crossed

    def forward(self, x):
        y = super().forward(x)
        outputs = dict(zip(("start", "end"), (y, y.tanh())[:: -1 if self.crossed else 1], strict=True))
        return {name: outputs[name] for name in self.order}


class Switched(Dense):
    def forward(self, x):
        return super().forward(x) * float(os.environ["FACTOR"])
