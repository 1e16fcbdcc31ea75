"""A function together with its vector-Jacobian product."""

from __future__ import annotations

import ctypes
from typing import Any, Sequence

import tensorflow as tf

from mlbench.worker import Function, leaves
from mlbench_tf.shapes import copy

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def with_gradients(
    function: Function, count: int, wrt: Sequence[int], floats: Sequence[int], copy_views: bool
) -> Function:
    """What `Runtime.backward` compiles, for a function of `count` arguments.

    The gradient of a reshape or a sum of two tensors is the cotangent's own memory, and moves no data.
    With `copy_views`, the first call finds such gradients and every call copies them.
    """
    to_copy: list[int] | None = None if copy_views else []

    def step(*values: Any) -> Any:
        nonlocal to_copy
        sources, cotangents = [values[position] for position in wrt], list(values[count:])
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = function(*values[:count])
        flat = leaves(outputs)
        gradients = tape.gradient(
            [flat[position] for position in floats], sources, cotangents, unconnected_gradients="zero"
        )
        # A gather's gradient is sparse (IndexedSlices). Make it dense, as it is in the other frameworks.
        gradients = [tf.convert_to_tensor(g) if type(g) is tf.IndexedSlices else g for g in gradients]
        if to_copy is None:
            to_copy = _possible_views(gradients, cotangents)
        for index in to_copy:
            gradients[index] = copy(gradients[index])
        return outputs, gradients

    return step


def _possible_views(gradients: list[Any], cotangents: list[Any]) -> list[int]:
    if not tf.executing_eagerly():
        # A graph has no addresses yet, but there copying a freshly allocated tensor is free.
        return list(range(len(gradients)))
    return [i for i, gradient in enumerate(gradients) if any(lies_in(gradient, c) for c in cotangents)]


def lies_in(tensor: Any, other: Any) -> bool:
    """Whether a tensor starts within another's memory."""
    return 0 <= _address(tensor) - _address(other) < other.shape.num_elements() * other.dtype.size


def _address(tensor: Any) -> int:
    """Only DLPack gives the address for every device and dtype. It is the struct's first field."""
    capsule = tf.experimental.dlpack.to_dlpack(tensor)
    return _capsule_pointer(capsule, b"dltensor")[0]
