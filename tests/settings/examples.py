"""Code for the examples in `test_every_setting`. Each runs on whichever framework it is given."""

import importlib

import numpy as np


def square(x):
    return x @ x


def torch_model():
    return importlib.import_module("torch").nn.Conv2d(2, 2, 1)


def paddle_model():
    return importlib.import_module("paddle").nn.Conv2D(2, 2, 1)


def plain_model():
    return square


def micro():
    value = np.random.standard_normal(3).astype(np.float32)
    return lambda: value + 1


def without_inductor(_):
    """torch.compile still traces, and counts its graphs, but builds no C++."""
    importlib.import_module("torch").compiler.set_stance(force_backend="eager")


def without_optimizing(_):
    """XLA still compiles, but spends no time on making the machine code fast."""
    importlib.import_module("jax").config.update("jax_disable_most_optimizations", True)
