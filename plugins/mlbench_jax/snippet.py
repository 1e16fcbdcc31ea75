"""Lines that run a case on JAX."""

from __future__ import annotations

from mlbench.worker.parts.snippet import Writer
from mlbench_jax import WIDE


class JaxWriter(Writer):
    applied_settings = (*Writer.applied_settings, "device", "tf32", "layout")

    def start(self) -> list[str]:
        settings = self.settings
        if settings.device == "cpu":
            config = {"jax_platforms": "'cpu'"}
        else:
            config = {
                "jax_default_device": f"jax.devices('cuda')[{settings.device.partition(':')[2] or 0}]",
                "jax_default_matmul_precision": repr("tensorfloat32" if settings.tf32 else "highest"),
            }
        if any(dtype in WIDE for dtype in (settings.dtype, *self.dtypes)):
            config["jax_enable_x64"] = "True"
        return [
            "import jax",
            f"os.environ['PJRT_NPROC'] = '{settings.threads}'",
            *(f"jax.config.update({key!r}, {value})" for key, value in config.items()),
        ]

    def tensor(self, array: str, dtype: str, rank: int) -> str:
        return f"jax.numpy.asarray({array}{', jax.numpy.bfloat16' if dtype == 'bfloat16' else ''})"

    def call(self, function: str, arguments: str) -> list[str]:
        if self.settings.compile == "eager":
            return [f"outputs = {function}({arguments})"]
        return [f"compiled = jax.jit({function})", f"outputs = compiled({arguments})"]

    def keras(self, arguments: str) -> list[str]:
        if self.settings.compile == "eager":
            return self.call("model", f"{arguments}, training=False")
        return [
            "import functools",
            "weights = [each.value for each in model.trainable_variables]",
            "state = [each.value for each in model.non_trainable_variables]",
            "step = jax.jit(functools.partial(model.stateless_call, training=False), donate_argnums=1)",
            f"outputs, state = step(weights, state, {arguments})",
        ]


writer = JaxWriter
