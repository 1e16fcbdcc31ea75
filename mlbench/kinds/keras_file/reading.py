"""Reading the signature of a .keras file from the JSON inside it, without Keras."""

import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlbench.kinds.shared.signature import DTYPES, Port, Signature, Unsuitable
from mlbench.worker import FLOATS

# Keras saves these as marshalled or pickled code.
CODE = {"__lambda__": "a Python lambda", "TorchModuleWrapper": "a pickled torch module"}


def read(path: Path) -> Signature:
    try:
        with zipfile.ZipFile(path) as archive:
            model = json.loads(archive.read("config.json"))
            has_weights = any(name.startswith("model.weights.") for name in archive.namelist())
        parts = list(_objects(model))
        inputs = _inputs(model)
        precisions = Counter(_compute_dtype(part["config"]) for part in parts if _is_layer(part))
    except (zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unsuitable(f"is corrupt, or is not a Keras 3 model ({error!r}). Save it again.") from error
    if not has_weights:
        raise Unsuitable("holds no weights. Save it again with model.save().")
    for part in parts:
        if code := CODE.get("__lambda__" if _is_old_lambda(part) else part["class_name"]):
            raise Unsuitable(
                f"holds {code}, which mlbench does not run from a file. Build the model in a `factory` "
                "instead."
            )
    for name, port in inputs.items():
        if port.dtype not in DTYPES:
            raise Unsuitable(f"has the input {name!r} ({port.dtype}). Only tensors of numbers can be used.")
    candidates = (
        *(dtype for dtype, _ in precisions.most_common()),
        *(port.dtype for port in inputs.values()),
    )
    return Signature(inputs, next((dtype for dtype in candidates if dtype in FLOATS), None))


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """Every saved object, at any depth."""
    if isinstance(value, dict) and isinstance(value.get("class_name"), str):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects(item)


def _is_layer(part: dict[str, Any]) -> bool:
    config = part.get("config")
    return isinstance(config, dict) and {"trainable", "dtype"} <= config.keys() and "layers" not in config


def _is_old_lambda(part: dict[str, Any]) -> bool:
    """Keras 2 keeps the code in the layer's own config."""
    return _is_layer(part) and part["config"].get("function_type") == "lambda"


def _compute_dtype(config: dict[str, Any]) -> str:
    """From a policy such as float32, mixed_float16 or int8_from_float32."""
    policy = config["dtype"]
    if isinstance(policy, dict):
        policy = policy["config"].get("name") or policy["config"].get("source_name")
    return str(policy).rpartition("_")[2]


def _inputs(model: dict[str, Any]) -> dict[str, Port]:
    config = model["config"]
    ports = {
        layer["config"]["name"]: _port(layer["config"])
        for layer in config.get("layers", ())
        if layer["class_name"] == "InputLayer"
    }
    if not ports:
        raise Unsuitable("does not say what inputs it takes. Start it with keras.Input, or use a `factory`.")
    return {name: ports[name] for name in _names(config.get("input_layers", list(ports)))}


def _port(config: dict[str, Any]) -> Port:
    # The first is Keras 2's name for it.
    return Port(config["dtype"], tuple(config.get("batch_input_shape") or config["batch_shape"]))


def _names(nest: Any) -> list[str]:
    """The layers' names in a nest of [name, node, tensor], in the order of `model.inputs`."""
    if isinstance(nest, dict):
        nest = (
            nest["config"]["value"]
            if nest.get("class_name") == "__tuple__"
            else [nest[k] for k in sorted(nest)]
        )
    if isinstance(nest, list):
        return [name for item in nest for name in _names(item)]
    return [nest] if isinstance(nest, str) else []
