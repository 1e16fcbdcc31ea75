"""Workloads and timing loops written by hand, with nothing of mlbench in them.

Each backend's module has a function per workload that sets it up and returns `loop(calls)`.
"""

import importlib
import time

import numpy as np

# Odd at every stage, so that `same` padding is even on both sides.
BATCH, IMAGE, CLASSES, RATE = 2, 97, 1000, 0.01

_loops = []


def prepare(order):
    if order["workload"] == "llm":
        module = importlib.import_module(f"{__name__}.language_models")
        _loops.append(module.loop(order["backend"], order["threads"], *order["arguments"]))
    else:
        module = importlib.import_module(f"{__name__}.with_{order['backend']}")
        module.use_threads(order["threads"])
        _loops.append(getattr(module, order["workload"])(*order["arguments"]))
    _loops[-1](1)


def seconds(calls):
    loop = _loops[-1]
    start = time.perf_counter()
    own = loop(calls)
    return own or time.perf_counter() - start


def normal(*shape, scale=1.0):
    return (np.random.standard_normal(shape) * scale).astype(np.float32)


def resnet18_layers():
    """Each convolution, in the order of use, as (inputs, outputs, kernel)."""
    layers, width = [(4, 64, 7)], 64
    for wider in (64, 64, 128, 128, 256, 256, 512, 512):
        layers += [(width, wider, 3), (wider, wider, 3), *([(width, wider, 1)] if wider != width else [])]
        width = wider
    return layers


def resnet18_features(x, weights, conv_norm, relu, pool):
    """`weights` has a (filter, scale, bias) for each of `resnet18_layers`."""
    weights = iter(weights)
    x = pool(relu(conv_norm(x, *next(weights), 2)))
    for stride in (1, 1, 2, 1, 2, 1, 2, 1):
        y = relu(conv_norm(x, *next(weights), stride))
        y = conv_norm(y, *next(weights), 1)
        x = relu(y + (conv_norm(x, *next(weights), 2) if stride == 2 else x))
    return x


def resnet18_arrays(channels_last):
    """The images, the labels, the convolutions' weights and the head's."""
    convs = []
    for inputs, outputs, kernel in resnet18_layers():
        shape = (kernel, kernel, inputs, outputs) if channels_last else (outputs, inputs, kernel, kernel)
        filters = normal(*shape, scale=(2 / inputs) ** 0.5 / kernel)
        convs.append([filters, np.ones(outputs, np.float32), normal(outputs, scale=0.1)])
    images = normal(BATCH, IMAGE, IMAGE, 4) if channels_last else normal(BATCH, 4, IMAGE, IMAGE)
    return images, np.arange(BATCH), convs, [normal(512, CLASSES, scale=0.04), normal(CLASSES, scale=0.1)]
