"""Operators that take several NumPy calls. Each works in place on its first temporary."""

from __future__ import annotations

import math

import numpy as np

from mlbench.worker import Function, Node, Unsupported


def summing(node: Node) -> Function:
    """np.sum, but with float16 added up in float32 as np.mean does it: a float16 sum stalls at 2048."""
    if node.inputs[0].dtype == "float16":
        return lambda x, **how: np.add.reduce(x, dtype=np.float32, **how).astype(np.float16)
    return np.add.reduce


def fc(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
    # As one matrix, since matmul would call BLAS once for each index of the leading axes.
    y = x.reshape(-1, len(w)) @ w
    y += b
    return y.reshape(*x.shape[:-1], -1)


def sigmoid(x: np.ndarray) -> np.ndarray:
    # The form with tanh cannot overflow, but loses small results. An overflow here gives the right 0.
    with np.errstate(over="ignore"):
        y = np.exp(-x)
    y += 1
    return 1 / y


def silu(x: np.ndarray) -> np.ndarray:
    y = sigmoid(x)
    y *= x
    return y


def gelu(node: Node) -> Function:
    if node.args["approximate"]:
        slope = math.sqrt(2 / math.pi)

        def step(x: np.ndarray) -> np.ndarray:
            y = x * x
            y *= 0.044715 * slope
            y += slope
            y *= x
            return np.tanh(y)
    elif node.inputs[0].dtype == "float16":
        raise Unsupported("SciPy has no float16 erf; use approximate=true, or dtype=float32")
    else:
        from scipy.special import erf

        half_root = math.sqrt(0.5)

        def step(x: np.ndarray) -> np.ndarray:
            return erf(x * half_root)

    def call(x: np.ndarray) -> np.ndarray:
        y = step(x)
        y += 1
        y *= 0.5
        y *= x
        return y

    return call


def softmax(node: Node) -> Function:
    axis, total = node.args["axis"], summing(node)

    def call(x: np.ndarray) -> np.ndarray:
        y = x - x.max(axis, keepdims=True)
        np.exp(y, out=y)
        y /= total(y, axis=axis, keepdims=True)
        return y

    return call


def cross_entropy(node: Node) -> Function:
    shape = node.outputs[0].shape
    rows = np.arange(math.prod(shape))

    def call(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        y = logits.reshape(len(rows), -1)
        y = y - y.max(1, keepdims=True)
        picked = y[rows, labels.ravel()]
        return (np.log(np.exp(y, out=y).sum(1)) - picked).reshape(shape)

    return call


def attention(node: Node) -> Function:
    scale, length, mask = node.args["scale"], node.inputs[0].shape[2], None
    if node.args["causal"]:
        mask = np.triu(np.full((length, length), -np.inf, node.inputs[0].dtype), 1)

    def call(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
        scores = (q * scale) @ k.swapaxes(2, 3)
        if mask is not None:
            scores += mask
        scores -= scores.max(3, keepdims=True)
        np.exp(scores, out=scores)
        y = scores @ v
        y /= scores.sum(3, keepdims=True)
        return y

    return call


def _norm(node: Node, grouped: tuple[int, ...], axes: tuple[int, ...], weights: tuple[int, ...]) -> Function:
    """Standardise over `axes` of x seen as `grouped`; scale and bias are seen in the shape `weights`."""
    shape, epsilon = node.inputs[0].shape, node.args["epsilon"]

    def call(x: np.ndarray, scale: np.ndarray, bias: np.ndarray) -> np.ndarray:
        x = x.reshape(grouped)
        y = x - x.mean(axes, keepdims=True)
        y *= scale.reshape(weights) / np.sqrt((y * y).mean(axes, keepdims=True) + epsilon)
        y += bias.reshape(weights)
        return y.reshape(shape)

    return call


def batch_norm(node: Node) -> Function:
    return _norm(node, (*node.inputs[0].shape[:2], -1), (0, 2), (-1, 1))


def group_norm(node: Node) -> Function:
    (batch, channels), groups = node.inputs[0].shape[:2], node.args["groups"]
    return _norm(node, (batch, groups, channels // groups, -1), (2, 3), (groups, -1, 1))


def layer_norm(node: Node) -> Function:
    return _norm(node, (-1, math.prod(node.inputs[1].shape)), (1,), (-1,))


def rms_norm(node: Node) -> Function:
    axes, epsilon = tuple(range(-len(node.inputs[1].shape), 0)), node.args["epsilon"]

    def call(x: np.ndarray, scale: np.ndarray) -> np.ndarray:
        y = x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon)
        y *= scale
        return y

    return call


def dropout(node: Node) -> Function:
    rate, random = node.args["rate"], np.random.default_rng(0).random
    scale = 1 / (1 - rate)

    def call(x: np.ndarray) -> np.ndarray:
        y = x * (random(x.shape, np.float32) >= rate)
        y *= scale
        return y

    return call
