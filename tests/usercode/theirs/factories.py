"""A user's torch models."""

import numpy as np
import torch
from torch import nn


def block(dropout=0.0):
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(dropout))


class Dense(nn.Module):
    """nn.Linear with other names, in another order, from a generator that nothing can seed."""

    def __init__(self, width=2, factor=1.0):
        super().__init__()
        random = np.random.default_rng()
        self.b = nn.Parameter(torch.tensor(random.normal(size=width)))
        self.w = nn.Parameter(torch.tensor(random.normal(size=(width, 3))))
        self.factor = factor

    def forward(self, x):
        return self.factor * x @ self.w.T + self.b


def ones():
    layer = nn.Linear(3, 1, bias=False)
    nn.init.ones_(layer.weight)
    return layer


class Noisy(nn.Module):
    def forward(self, x):
        return x + torch.randn_like(x)


class ShowsLayout(nn.Conv2d):
    def forward(self, x):
        last = [tensor.is_contiguous(memory_format=torch.channels_last) for tensor in (x, self.weight)]
        return torch.tensor(last)


def spectral():
    return nn.Sequential(nn.utils.parametrizations.spectral_norm(nn.Linear(3, 8)), nn.Tanh())


class Sparse(nn.Embedding):
    def __init__(self):
        super().__init__(5, 3, sparse=True)

    def forward(self, x):
        return x * super().forward(torch.arange(len(x)))


def closure():
    return lambda x: 2 * x


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(3, 2)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        print(f"call {int(self.calls)} bias {self.bias[0].item()!r}")
        return super().forward(x)
