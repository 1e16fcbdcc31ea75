"""What mlbench knows about one model."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mlbench.errors import Invalid, unknown
from mlbench.worker import Tensor
from mlbench.workloads.models.network import Network
from mlbench.workloads.operators.arguments import Argument


@dataclass(frozen=True)
class Model:
    name: str
    summary: str
    arguments: Mapping[str, Argument]
    # build(network, batch_size, **arguments) gives the output, or raises Invalid.
    build: Callable[..., Tensor]
    # loss(network, output) gives a scalar, and adds the labels or targets that it needs.
    loss: Callable[[Network, Tensor], Tensor]
    # For where the `batch_size` setting is left open.
    batch_size: int = 1
    # It replaces the rate of sgd and momentum. The other optimizers scale their steps themselves.
    learning_rate: float | None = None

    @property
    def signature(self) -> str:
        spelt = (f"{name}={json.dumps(argument.default)}" for name, argument in self.arguments.items())
        return f"{self.name}({', '.join(spelt)})".replace('"', "")

    def read(self, written: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument, validated, with defaults filled in."""
        found = {name: argument.default for name, argument in self.arguments.items()}
        for name, value in written.items():
            if name not in self.arguments:
                raise Invalid(f"args.{name}", unknown(f"{self.name} argument", name, self.arguments))
            try:
                found[name] = found[name] if value is None else self.arguments[name].read(value)
            except ValueError as error:
                wish = str(error)
                problem = wish if wish.startswith("unknown") else f"{value!r} will not do; {wish}"
                raise Invalid(f"args.{name}", problem) from None
        return found
