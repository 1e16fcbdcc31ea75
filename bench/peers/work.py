"""The work that mlbench and its peers are given: the same convolution, a number of times over."""

import torch

SHAPES = (1, 16, 28, 28), (16, 16, 3, 3)


def convolve(x, w, times):
    for _ in range(times):
        result = torch.conv2d(x, w, padding=1)
    return result


def usual(x, w):
    return convolve(x, w, 20)


def longer(x, w):
    """5% more work than `usual`."""
    return convolve(x, w, 21)


def prepared(threads):
    torch.set_num_threads(threads)
    return [torch.randn(shape) for shape in SHAPES]
