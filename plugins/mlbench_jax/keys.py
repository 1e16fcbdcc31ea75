"""Random keys that differ from call to call, under `jax.jit` too."""

from typing import Any

import jax

from mlbench.worker import Function


class Keys:
    """One key, split for each use."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.key: Any = None

    def start(self) -> None:
        """Called when a random operator is built. Making a key compiles, so other cases make none."""
        if self.key is None:
            self.key = jax.random.PRNGKey(self.seed)

    def next(self) -> Any:
        self.key, fresh = jax.random.split(self.key)
        return fresh

    def jit(self, function: Function, donate_first: bool = False) -> Function:
        """`jax.jit`, with any key passed in and out. A key that was closed over would become a constant."""
        if self.key is None:
            return jax.jit(function, donate_argnums=0) if donate_first else jax.jit(function)

        def threaded(key: Any, *args: Any) -> Any:
            outer, self.key = self.key, key
            try:
                result = function(*args)
                return self.key, result
            finally:
                self.key = outer

        compiled = jax.jit(threaded, donate_argnums=1 if donate_first else ())

        def call(*args: Any) -> Any:
            self.key, result = compiled(self.key, *args)
            return result

        return call
