"""Files from Keras 2 (TensorFlow 2.13 to 2.15), of which Keras 3 by itself loads only the simplest."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from typing import Any


def is_old(path: str) -> bool:
    with zipfile.ZipFile(path) as file:
        return b'"batch_input_shape"' in file.read("config.json")


def upgraded(path: str, folder: str) -> str:
    """The file itself, or if Keras 2 saved it, a copy under `folder` with its config as Keras 3 reads it."""
    if not is_old(path):
        return path
    with zipfile.ZipFile(path) as old:
        config = old.read("config.json")
        copy = os.path.join(tempfile.mkdtemp(dir=folder), os.path.basename(path))
        with zipfile.ZipFile(copy, "w") as new:
            new.writestr("config.json", json.dumps(json.loads(config, object_hook=_upgrade)))
            for name in set(old.namelist()) - {"config.json"}:
                with old.open(name) as source, new.open(name, "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target)
    return copy


def _upgrade(saved: dict[str, Any]) -> Any:
    """Only what leaves the computation as it is. Keras 3 rejects any other argument that it has dropped."""
    name, config = str(saved.get("class_name")), saved.get("config")
    if not (isinstance(config, dict) and str(saved.get("module")).partition(".")[0] == "keras"):
        return saved
    if name == "Policy":
        return config["name"]
    if name == "Functional":
        saved["module"] = "keras.src.models.functional"
        _renumber(config)
    if name != "InputLayer":
        config.pop("batch_input_shape", None)
    if name == "BatchNormalization" and isinstance(config["axis"], list) and len(config["axis"]) == 1:
        config["axis"] = config["axis"][0]
    if name.startswith(("DepthwiseConv", "SeparableConv")):
        for unused in ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint"):
            config.pop(unused, None)
    if name.endswith("DTranspose") and config.get("groups") == 1:
        del config["groups"]
    if config.get("time_major") is False:
        del config["time_major"]
    return saved


def _renumber(model: dict[str, Any]) -> None:
    """Keras 2 counts the calls of most nested models from 1, and Keras 3 from 0."""
    inner = list(_references([layer["inbound_nodes"] for layer in model["layers"]]))
    outputs = list(_references(model["output_layers"]))
    for layer in model["layers"]:
        # Among the outputs, Keras 3 does the same for a functional model.
        among = inner if layer["class_name"] == "Functional" else inner + outputs
        own = [reference for reference in among if reference[0] == layer["name"]]
        last = max((each[1] for each in inner + outputs if each[0] == layer["name"]), default=0)
        if "layers" in layer["config"] and last == len(layer["inbound_nodes"]):
            for reference in own:
                reference[1] -= 1


def _references(nest: Any) -> Iterator[list[Any]]:
    """Each [layer, call, tensor, ...]."""
    if isinstance(nest, list) and [type(item) for item in nest[:3]] == [str, int, int]:
        yield nest
    elif isinstance(nest, (list, dict)):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from _references(item)
