"""A script that prints the signature of each of Keras's layers as JSON. See `signatures`."""

import inspect
import json
import os
import re
import sys
from importlib.machinery import ModuleSpec
from typing import Any
from unittest.mock import MagicMock

# Older spellings, such as LeakyReLU's `alpha`, are taken from **kwargs and stand in no signature.
TAKEN_FROM_KWARGS = re.compile(r"kwargs\.(?:pop|get)\(\s*\"(\w+)\"")
# What a class gives its parent, as Conv2D gives `rank`, cannot also come through its **kwargs.
GIVEN_TO_PARENT = re.compile(r"super\(\)\.__init__\((.*?)\*\*kwargs", re.DOTALL)


class MockJax:
    """Keras's NumPy backend imports JAX, which may be missing and which no signature depends on."""

    def find_spec(self: Any, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] == "jax" else None

    def create_module(self, spec: ModuleSpec) -> Any:
        return MagicMock(__version__="1.0.0")

    def exec_module(self, module: Any) -> None:
        pass


def parameters(method: Any) -> list[inspect.Parameter]:
    _, *found = inspect.signature(method).parameters.values()
    return [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def describe(layer: type[Any]) -> dict[str, list[str]]:
    arguments: set[str] = set()
    fixed: set[str] = set()
    for constructor in (vars(cls)["__init__"] for cls in layer.__mro__ if "__init__" in vars(cls)):
        source = inspect.getsource(constructor)
        arguments |= {
            *(each.name for each in parameters(constructor)),
            *TAKEN_FROM_KWARGS.findall(source),
        } - fixed
        if not inspect.getfullargspec(constructor).varkw:
            break
        fixed.update(re.findall(r"(\w+)=", "".join(GIVEN_TO_PARENT.findall(source))))
    required = [each.name for each in parameters(layer.__init__) if each.default is each.empty]
    return {
        "arguments": sorted(arguments),
        "required": required,
        "called_with": [each.name for each in parameters(getattr(layer, "call", lambda self: None))],
    }


if __name__ == "__main__":
    if os.environ["KERAS_BACKEND"] == "numpy":
        sys.meta_path.insert(0, MockJax())
    import keras

    assert hasattr(keras, "ops"), "this is not Keras 3"
    print(
        json.dumps(
            {name: describe(each) for name, each in vars(keras.layers).items() if inspect.isclass(each)}
        )
    )
