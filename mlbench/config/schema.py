"""The JSON Schema of experiment files, for editors. Planning checks much more than a schema can."""

from typing import Any

from pydantic import TypeAdapter

from mlbench.config.language.inputs import DTYPES
from mlbench.config.library import Library
from mlbench.core import catalog
from mlbench.core.plan import Budget
from mlbench.kinds import registry
from mlbench.settings import DTYPE_SPELLINGS

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
INTERPOLATION: Schema = {"type": "string", "pattern": r"\$\{"}
NUMBER_OR_NAME: Schema = {"type": ["number", "string"]}
VARIABLE: Schema = {"type": ["string", "integer", "null"]}
SIZE: Schema = {"anyOf": [{"type": "integer", "minimum": 0}, TEXT]}
SHAPE: Schema = {"anyOf": [{"type": "array", "items": SIZE}, SIZE]}


def experiment() -> Schema:
    axes = {key: {**_axis(_setting(key)), "description": row.help} for key, row in catalog.ROWS.items()}
    for group in catalog.GROUPS:
        parts = {key.partition(".")[2]: axes[key] for key in catalog.members(group)}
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
        "patternProperties": {r"^(args|compile_options)\.": {}, r"^env\.": _axis(VARIABLE)},
    }


def _closed(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _suggesting(words: list[str]) -> Schema:
    """Any text, with these words offered. Plugins and presets may add others."""
    return {"anyOf": [{"enum": words}, TEXT]}


def _axis(value: Schema) -> Schema:
    return {"anyOf": [value, {"type": "array", "items": value, "minItems": 1}]}


def _setting(key: str) -> Schema:
    if key in ("backend", "device"):
        return _suggesting(list(catalog.suggestions(key)))
    if key == "env":
        return {"anyOf": [{"type": ["object", "null"], "additionalProperties": VARIABLE}, INTERPOLATION]}
    allowed = [TypeAdapter(catalog.TYPES[key]).json_schema(), INTERPOLATION, {"type": "null"}]
    if spellings := catalog.ROWS[key].spellings:
        allowed.append({"enum": list(spellings)})
    if catalog.ROWS[key].verbatim:
        allowed.append({"type": "number"})
    return {"anyOf": allowed}


def _benchmark() -> Schema:
    dtype = {"anyOf": [{"enum": [*DTYPES, *DTYPE_SPELLINGS]}, INTERPOLATION]}
    bounds = {"anyOf": [{"type": "array", "items": NUMBER_OR_NAME, "minItems": 2, "maxItems": 2}, TEXT]}
    given = {"value": {}, "file": TEXT, "key": NUMBER_OR_NAME}
    spec = _closed({"shape": SHAPE, "dtype": dtype, "range": bounds, **given})
    spec["anyOf"] = [{"required": [key]} for key in ("shape", "value", "file")]
    inputs = {"type": "object", "additionalProperties": {"anyOf": [SHAPE, spec]}}
    keys: dict[str, Schema] = {option: {} for key in registry.by_key() for option in registry.options(key)}
    keys |= {
        key: {"description": " ".join(k.help for k in kinds)} for key, kinds in registry.by_key().items()
    }
    keys["args"] = {"anyOf": [{"type": "object"}, INTERPOLATION]}
    keys["tolerance"] = {"anyOf": [{"type": "number", "minimum": 0}, TEXT]}
    keys["quality"] = {"anyOf": [_closed(dict.fromkeys(Budget.model_fields, NUMBER_OR_NAME)), INTERPOLATION]}
    keys["items"] = {"anyOf": [NUMBER_OR_NAME, {"type": "object", "additionalProperties": NUMBER_OR_NAME}]}
    keys |= dict.fromkeys(("flops", "bytes"), NUMBER_OR_NAME)
    variants = {"type": "object", "additionalProperties": {"anyOf": [_closed(keys), {"type": "null"}]}}
    return _closed({**keys, "inputs": {"anyOf": [inputs, INTERPOLATION]}, "variants": variants})
