"""Normalisations. JAX has no fused calls for them: XLA fuses the formulas."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from mlbench.worker import HALVES, Function, Node, geometry

# With fewer values than this, cancellation in E[x^2] - E[x]^2 too often loses the variance.
FEWEST_FOR_ONE_PASS = 32


def standardize(node: Node, gradients: bool) -> Function:
    """Batch, group and layer normalisation."""
    shape, axes, weights = geometry.normalised(node)
    original, epsilon = node.inputs[0].shape, node.args["epsilon"]

    def one_pass(x: Any, scale: Any, bias: Any) -> Any:
        return jax.nn.standardize(x, axes, epsilon=epsilon) * scale + bias

    def two_passes(x: Any, scale: Any, bias: Any) -> Any:
        centred = x - x.mean(axes, keepdims=True)
        variance = lax.square(centred).mean(axes, keepdims=True)
        return centred * (lax.rsqrt(variance + epsilon) * scale) + bias

    # JAX's own call has the faster forward pass, but the slower gradient.
    few = math.prod(shape[axis] for axis in axes) < FEWEST_FOR_ONE_PASS
    normalize = two_passes if gradients or few else one_pass

    def reshaped(x: Any, scale: Any, bias: Any) -> Any:
        return normalize(x.reshape(shape), scale.reshape(weights), bias.reshape(weights)).reshape(original)

    fits = (shape, weights) == (original, node.inputs[1].shape)
    return _widened(node, normalize if fits else reshaped)


def rms_norm(node: Node) -> Function:
    _, axes, _ = geometry.normalised(node)
    epsilon = node.args["epsilon"]

    def normalize(x: Any, scale: Any) -> Any:
        return x * lax.rsqrt(lax.square(x).mean(axes, keepdims=True) + epsilon) * scale

    return _widened(node, normalize)


def _widened(node: Node, normalize: Function) -> Function:
    """Half-precision statistics are kept in float32, as in Flax and in every fused kernel."""
    dtype = node.inputs[0].dtype
    if dtype not in HALVES:
        return normalize
    return lambda x, *weights: normalize(x.astype(jnp.float32), *weights).astype(dtype)
