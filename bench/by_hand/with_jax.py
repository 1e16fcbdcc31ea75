import functools
from itertools import repeat

import jax
import jax.numpy as jnp
from jax import lax

from bench.by_hand import RATE, normal, resnet18_arrays, resnet18_features


def use_threads(count):
    """JAX takes every CPU that it may use."""


def matmul(size):
    x, y, product = jnp.array(normal(size, size)), jnp.array(normal(size, size)), jax.jit(jnp.matmul)

    def loop(calls):
        for _ in repeat(None, calls - 1):
            product(x, y)
        product(x, y).block_until_ready()

    return loop


def resnet18():
    def conv_norm(x, w, scale, bias, stride):
        y = lax.conv_general_dilated(
            x, w, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        # Quicker to differentiate than jax.nn.standardize.
        y -= y.mean((0, 1, 2))
        return y * (scale * lax.rsqrt((y * y).mean((0, 1, 2)) + 1e-5)) + bias

    def pool(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    def loss(weights, images, labels):
        convs, (w, b) = weights
        logits = resnet18_features(images, convs, conv_norm, jax.nn.relu, pool).mean((1, 2)) @ w + b
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def step(weights, images, labels):
        value, gradients = jax.value_and_grad(loss)(weights, images, labels)
        return jax.tree.map(lambda weight, gradient: weight - RATE * gradient, weights, gradients), value

    images, labels, *weights = jax.tree.map(jnp.array, resnet18_arrays(channels_last=True))

    def loop(calls):
        nonlocal weights
        for _ in repeat(None, calls):
            weights, _ = step(weights, images, labels)
        jax.block_until_ready(weights)

    return loop
