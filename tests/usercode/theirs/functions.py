"""A user's functions, right and wrong. Most work on any framework's tensors."""

import numpy as np


def affine(x, y, scale=1.0):
    return x @ y * scale, {"square": x * x}


def product(x, y):
    return x @ y


def nearly_product(x, y):
    return x @ y * 1.01


def doubled_gradient(x, y):
    result = x @ y
    return 2 * result - result.detach()


def cancelling(x):
    return (x[::2] ** 2).sum() - (x[1::2] ** 2).sum()


def conjugate_spectrum(x):
    return np.conj(np.fft.fft(x))


def in_place(x):
    x *= 2
    return x


def donating(x):
    import jax

    return jax.jit(lambda a: a + 1, donate_argnums=0)(x)


calls = []


def in_place_later(x):
    calls.append(None)
    if len(calls) > 2:
        x += 1
    return x * 2


def widening(x):
    return x.astype("float64")


def narrowing(x):
    return x.astype("float32")


def number(x):
    return float(x.sum())


class Box:
    pass


def boxed(x):
    return Box()


def nothing(x):
    pass


def to_numpy(x):
    return x.numpy()


def transposed(x):
    return x.T


def one_thread(x):
    import torch

    torch.set_num_threads(torch.get_num_threads() + 1)
    return x + 1


def failing(x):
    return x.no_such_method()


def constant(value):
    return lambda: np.float32(value)


def silent():
    return lambda: None


def told(device, dtype):
    return lambda: np.full(1, len(device), dtype)
