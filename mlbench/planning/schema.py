"""The JSON Schema of experiment files, for editors. Planning checks much more than a schema can."""

from typing import Any

from pydantic import TypeAdapter

from mlbench import backends, kinds
from mlbench.planning.language import settings
from mlbench.planning.language.inputs import DTYPES
from mlbench.planning.library import Library

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
INTERPOLATION: Schema = {"type": "string", "pattern": r"\$\{"}
NUMBER_OR_NAME: Schema = {"type": ["number", "string"]}
SIZE: Schema = {"anyOf": [{"type": "integer", "minimum": 1}, TEXT]}
SHAPE: Schema = {"anyOf": [{"type": "array", "items": SIZE}, SIZE]}
KINDS = {
    "op": "One operator. `mlbench list ops` shows them.",
    "graph": "A list of operators over named tensors.",
    "model": "A shipped model. `mlbench list models` shows them.",
    "layer": "A Keras 3 layer, by name.",
    "function": "Your function for each backend, as file.py:name or module:name.",
    "factory": "For each backend, a function or class whose result is called on the inputs.",
    "file": "A saved .onnx or .keras model.",
    "micro": "For each backend, a function that returns a callable of no arguments.",
    "task": "A whole run, such as training to a target.",
}


def experiment() -> Schema:
    axes = {key: _axis(_setting(key)) for key in settings.TYPES}
    for group in ("ipu", "measure"):
        parts = {key.partition(".")[2]: axes[key] for key in settings.TYPES if key.startswith(f"{group}.")}
        axes[group] = _axis({"anyOf": [_suggesting(Library().options(group)), _closed(parts)]})
    exclude = {"type": "array", "items": {"type": "object"}, "description": "Combinations to leave out."}
    sections = {
        "description": {**TEXT, "description": "One line, which `mlbench list` shows."},
        "defaults": {"type": "array", "description": "Hydra's defaults list: other experiments to build on."},
        "hydra": {"type": "object"},
        "params": {"type": "object", "description": "Your own names, each with one value."},
        "args": {"type": "object", "description": "Arguments for every benchmark that takes them."},
        "matrix": {
            "type": "object",
            "description": "Settings and your own names, each with a list of values.",
            "properties": {**axes, "exclude": exclude},
            "additionalProperties": {"not": {"enum": [[], None]}},
        },
        "benchmarks": {"type": "object", "additionalProperties": _benchmark()},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "mlbench experiment",
        **_closed(sections | axes),
        "patternProperties": {r"^args\.": {}},
    }


def _closed(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _suggesting(words: list[str]) -> Schema:
    """Any text, with these words offered. Plugins and presets may add others."""
    return {"anyOf": [{"enum": words}, TEXT]}


def _axis(value: Schema) -> Schema:
    return {"anyOf": [value, {"type": "array", "items": value, "minItems": 1}]}


def _setting(key: str) -> Schema:
    if key == "backend":
        return _suggesting([settings.ALL, *backends.registered()])
    if key == "device":
        return _suggesting(list(settings.DEVICES))
    allowed = [TypeAdapter(settings.TYPES[key]).json_schema(), INTERPOLATION, {"type": "null"}]
    if key in settings.SPELLINGS:
        allowed.append({"enum": list(settings.SPELLINGS[key])})
    if key in ("tag", "variant"):
        allowed.append({"type": "number"})
    return {"anyOf": allowed}


def _benchmark() -> Schema:
    dtype = {"anyOf": [{"enum": [*DTYPES, *settings.SPELLINGS["dtype"]]}, INTERPOLATION]}
    bounds = {"anyOf": [{"type": "array", "items": NUMBER_OR_NAME, "minItems": 2, "maxItems": 2}, TEXT]}
    spec = {**_closed({"shape": SHAPE, "dtype": dtype, "range": bounds}), "required": ["shape"]}
    inputs = {"type": "object", "additionalProperties": {"anyOf": [SHAPE, spec]}}
    keys: dict[str, Schema] = {option: {} for name in kinds.NAMES for option in kinds.kind(name).options}
    keys |= {name: {"description": KINDS[name]} for name in kinds.NAMES}
    keys["args"] = {"anyOf": [{"type": "object"}, INTERPOLATION]}
    keys["tolerance"] = {"anyOf": [{"type": "number", "minimum": 0}, TEXT]}
    variants = {"type": "object", "additionalProperties": {"anyOf": [_closed(keys), {"type": "null"}]}}
    return _closed({**keys, "inputs": {"anyOf": [inputs, INTERPOLATION]}, "variants": variants})
