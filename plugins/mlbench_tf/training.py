"""An optimizer step, on TensorFlow's fused update kernels. Its optimizer classes belong to Keras."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from mlbench.worker import Function, Optimizer, Unsupported
from mlbench.worker.parts.training import LossTrainer
from mlbench_tf.runtime import TensorFlowRuntime

# Each optimizer's kernel, and its names for the variables that it keeps beside a weight.
KERNELS = {
    "sgd": ("ResourceApplyGradientDescent", ()),
    "momentum": ("ResourceApplyMomentum", ("accum",)),
    "adam": ("ResourceApplyAdam", ("m", "v")),
    # There is no kernel for AdamW, so the weight is decayed first, as Keras does it.
    "adamw": ("ResourceApplyAdam", ("m", "v")),
    "rmsprop": ("ResourceApplyRMSProp", ("ms", "mom")),
    "adadelta": ("ResourceApplyAdadelta", ("accum", "accum_update")),
}


def _constants(o: Optimizer) -> dict[str, float]:
    adam = {"lr": o.learning_rate, "beta1": o.momentum, "beta2": o.decay, "epsilon": o.epsilon}
    return {
        "sgd": {"alpha": o.learning_rate},
        "momentum": {"lr": o.learning_rate, "momentum": o.momentum},
        "adam": adam,
        "adamw": adam,
        "rmsprop": {"lr": o.learning_rate, "rho": o.decay, "momentum": 0.0, "epsilon": o.epsilon},
        "adadelta": {"lr": o.learning_rate, "rho": o.decay, "epsilon": o.epsilon},
    }[o.name]


def _variable(like: Any, value: Any) -> tf.Variable:
    with tf.device(like.device):
        return tf.Variable(value)


class Updates:
    """An optimizer's state for some variables, and the kernel calls that apply their gradients."""

    def __init__(self, optimizer: Optimizer, variables: Sequence[tf.Variable]) -> None:
        self.optimizer, self.variables = optimizer, list(variables)
        name, slots = KERNELS[optimizer.name]
        self.kernel = getattr(tf.raw_ops, name)
        dtypes = {variable.dtype for variable in variables}
        self.adam = optimizer.name in ("adam", "adamw")
        if self.adam and tf.bfloat16 in dtypes:
            raise Unsupported("TensorFlow's Adam kernel rounds beta2 to 1 in bfloat16; use another optimizer")
        self.slots = [{slot: _variable(v, tf.zeros_like(v)) for slot in slots} for v in variables]
        self.count = _variable(variables[0], tf.zeros((), tf.float32))
        self.constants = {
            dtype: {key: tf.constant(value, dtype) for key, value in _constants(optimizer).items()}
            for dtype in dtypes
        }
        shrink = optimizer.learning_rate * optimizer.weight_decay
        self.shrink = {dtype: tf.constant(shrink, dtype) for dtype in dtypes} if shrink else None

    def apply(self, gradients: Sequence[Any]) -> None:
        constants = self._adam_constants() if self.adam else self.constants
        plain = self.optimizer.name == "sgd"
        for variable, slots, gradient in zip(self.variables, self.slots, gradients):
            given = constants[variable.dtype]
            if self.shrink:
                variable.assign_sub(self.shrink[variable.dtype] * variable, read_value=False)
            if plain and type(gradient) is tf.IndexedSlices:
                variable.scatter_sub(tf.IndexedSlices(given["alpha"] * gradient.values, gradient.indices))
            elif plain:
                self.kernel(var=variable.handle, delta=gradient, **given)
            else:
                handles = {name: slot.handle for name, slot in slots.items()}
                self.kernel(var=variable.handle, grad=tf.convert_to_tensor(gradient), **handles, **given)

    def _adam_constants(self) -> dict[Any, dict[str, Any]]:
        count, found = self.count.assign_add(1.0), {}
        for dtype, given in self.constants.items():
            first, second = (given[beta] ** tf.cast(count, dtype) for beta in ("beta1", "beta2"))
            # The kernel adds epsilon before it corrects for the bias, where the others add it after.
            epsilon = given["epsilon"] * tf.sqrt(1 - second)
            found[dtype] = {**given, "beta1_power": first, "beta2_power": second, "epsilon": epsilon}
        return found

    def reset(self) -> None:
        for variable in (self.count, *(slot for slots in self.slots for slot in slots.values())):
            variable.assign(tf.zeros_like(variable))


class TensorFlowTrainer(LossTrainer):
    def build(self, runtime: TensorFlowRuntime, loss: Function, weights: Sequence[Any]) -> None:
        self.description = f"tf.raw_ops.{KERNELS[self.optimizer.name][0]}"
        if self.optimizer.weight_decay:
            self.description += ", after a separate weight decay"
        self._variables = variables = [w if isinstance(w, tf.Variable) else _variable(w, w) for w in weights]
        self._initial = [variable.numpy() for variable in variables]
        self._updates = updates = Updates(self.optimizer, variables)

        def differentiate(*data: Any) -> tuple[Any, Any]:
            with tf.GradientTape() as tape:
                value = loss(*variables, *data)
            return value, tape.gradient(value, variables, unconnected_gradients="zero")

        def step(*data: Any) -> Any:
            value, gradients = differentiate(*data)
            updates.apply(gradients)
            return value

        self.call = runtime.compiled(step, around=loss)
        self._differentiate = runtime.compiled(differentiate, around=loss)

    def weights(self) -> Sequence[Any]:
        return self._variables

    def gradients(self) -> Sequence[Any]:
        return [tf.convert_to_tensor(gradient) for gradient in self._differentiate(*self.args)[1]]

    def reset(self) -> None:
        for variable, initial in zip(self._variables, self._initial):
            # Memory that is borrowed from NumPy would be copied by the next step, which is timed.
            with tf.device(variable.device):
                variable.assign(tf.raw_ops.DeepCopy(x=initial))
        self._updates.reset()


trainer = TensorFlowTrainer


def mean_squared_error(a: Any, b: Any) -> Any:
    return tf.reduce_mean(tf.math.squared_difference(a, b))
