"""The settings: which there are, what they take, and how they may be spelt."""

import functools
import re
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import Field, PositiveInt, TypeAdapter, ValidationError

from mlbench import backends
from mlbench.cases import DTYPE_SPELLINGS, Comparison, Measure
from mlbench.errors import Invalid, unknown
from mlbench.planning.reading.nested import leaves, listed, root
from mlbench.planning.reading.parsing import scalar
from mlbench.worker.settings import WORKLOAD_SETTINGS, Ipu, Settings

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=1)]

ALL = "all"
AUTO = "auto"
DEVICES = ("cpu", "cuda", "ipu")

_CASE_TYPES = {
    **{key: hint for key, hint in get_type_hints(Settings).items() if key != "ipu"},
    **{f"ipu.{key}": hint for key, hint in get_type_hints(Ipu).items()},
}
_RUN_TYPES = {
    "only": list[str] | str | None,
    "baseline": dict[str, Any] | str | None,
    "steps": PositiveInt | None,
    "timeout": Positive,
    "profile": bool,
    "out": str | None,
    "max_flops": Positive | None,
    "max_cases": PositiveInt,
    "max_bytes": Positive,
    **{f"measure.{key}": field.annotation for key, field in Measure.model_fields.items()},
}
TYPES: dict[str, Any] = {
    **_CASE_TYPES,
    **_RUN_TYPES,
    "compile": Literal[(AUTO, *get_args(_CASE_TYPES["compile"]))],
    "seed": Annotated[int, Field(ge=0, lt=2**32)],
    "ipu.available_memory": Share | None,
    "measure.precision": Share | None,
    "measure.warmup_seconds": Annotated[float, Field(ge=0, allow_inf_nan=False)],
    **dict.fromkeys(("measure.seconds", "measure.slice_seconds"), Positive),
    **dict.fromkeys(("measure.processes", "measure.min_processes", "measure.max_processes"), PositiveInt),
    "measure.min_slices": PositiveInt,
    **dict.fromkeys(("shards", "batches_per_step", "ipu.replicas"), PositiveInt),
    **dict.fromkeys(("threads", "batch_size", "num_samples"), PositiveInt | None),
}


def flat(settings: Settings) -> dict[str, Any]:
    """The settings by their dotted keys."""
    return dict(leaves({**vars(settings), "ipu": vars(settings.ipu)}))


def fields(values: dict[str, Any]) -> dict[str, Any]:
    """Settings by their dotted keys, as keyword arguments of `Settings`."""
    ipu = {key.removeprefix("ipu."): value for key, value in values.items() if key.startswith("ipu.")}
    return {"ipu": Ipu(**ipu), **{key: value for key, value in values.items() if "." not in key}}


# What a case's id leaves out.
PLAIN = flat(Settings(ALL))
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(_RUN_TYPES),
    **PLAIN,
    **dict(leaves({"measure": Measure().model_dump()})),
    **{key: Comparison.model_fields[key].default for key in ("timeout", "profile")},
    "compile": AUTO,
    "max_cases": 100_000,
    "max_bytes": 256 * 2**30,
}

WORKLOAD = WORKLOAD_SETTINGS
CONTENDER = tuple(key for key in _CASE_TYPES if key not in WORKLOAD)
RUN = tuple(_RUN_TYPES)
# The keys as they stand at the top of a file.
NAMES = tuple(dict.fromkeys(map(root, TYPES)))
# A value of one of these is the name of a file in the config group of the same name.
PRESETS = ("backend", "ipu", "measure")
# Where a benchmark does not use one of these, it goes back to its default.
IF_USED = ("batch_size", "num_samples", "optimizer", "layout", "view", "rnn_impl")
# An experiment's own name wins over every setting but these. Never add to them: that would break
# the experiments that already have a name like the new setting.
RESERVED = (
    *("backend", "compile", "dtype", "tf32", "device", "threads", "layout", "python", "tag", "variant"),
    *("rnn_impl", "shards", "batches_per_step", "cache", "ipu"),
    *("mode", "batch_size", "num_samples", "loop", "optimizer", "seed"),
    *("measure", "steps", "timeout", "only", "profile", "baseline", "out"),
    *("view", "onednn", "max_flops", "max_cases", "max_bytes"),
)

SPELLINGS: dict[str, dict[str, Any]] = {
    "dtype": DTYPE_SPELLINGS,
    "compile": {"xla": "jit"},
    "layout": {"channels_first": "nchw", "channels_last": "nhwc"},
    "mode": {"inference": "infer", "training": "train"},
    "threads": {ALL: None},
}
TEXT = ("python", "tag", "variant", "out", "backend", "baseline")


@functools.cache
def choices(key: str) -> tuple[str, ...]:
    """The words that a setting takes, if it takes only certain words."""
    for hint in (TYPES[key], *get_args(TYPES[key])):
        if get_origin(hint) is Literal:
            return get_args(hint)
    return ()


def checked(key: str, value: Any) -> Any:
    """A setting's value in its one spelling. Raises Invalid."""
    if key not in TYPES:
        raise Invalid(key, unknown("setting", key, TYPES))
    if value is None or (type(value) is type(DEFAULTS[key]) and value == DEFAULTS[key]):
        return DEFAULTS[key]
    if key == "only":
        return [_text(key, pattern) for pattern in listed(value)]
    if key == "baseline" and isinstance(value, dict):
        return value
    if key in TEXT:
        return _text(key, value)
    if key == "device":
        return _device(_text(key, value))
    if isinstance(value, str):
        word = value.strip().lower()
        # A number may come as text, from a quoted value or an environment variable.
        value = SPELLINGS.get(key, {}).get(word, word if choices(key) else scalar(word))
    if choices(key):
        if value not in choices(key):
            raise Invalid(key, unknown(key, value, choices(key)))
        return value
    return _number_or_switch(key, value)


def backend_name(word: str) -> str | None:
    return ALL if word.strip().lower() == ALL else backends.spelt(word)


def _text(key: str, value: Any) -> str:
    if isinstance(value, list | dict) or value in (None, ""):
        raise Invalid(key, f"expected a word, not {value!r}")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _device(value: str) -> str:
    kind, colon, index = re.sub("^gpu", "cuda", value.strip().lower()).partition(":")
    if kind not in DEVICES:
        offered = [device for name in backends.registered() for device in backends.backend(name).devices]
        if kind not in offered:
            raise Invalid("device", unknown("device", value, [*DEVICES, *offered]))
    if colon and (kind == "cpu" or not re.fullmatch("0|[1-9][0-9]*", index)):
        raise Invalid("device", f"cannot read {value!r}; write cpu, cuda or cuda:N")
    return kind + colon + index


@functools.cache
def _adapter(key: str) -> TypeAdapter[Any]:
    return TypeAdapter(TYPES[key])


def _number_or_switch(key: str, value: Any) -> Any:
    is_switch = bool in (TYPES[key], *get_args(TYPES[key]))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        # Strictly, so that `threads: true` is not one thread.
        return _adapter(key).validate_python(value, strict=not is_switch)
    except ValidationError as error:
        expected = "should be true or false" if is_switch else error.errors()[0]["msg"].removeprefix("Input ")
        hint = ". For several values, write a list: [1, 8]" if isinstance(value, str) and "," in value else ""
        raise Invalid(key, f"{value!r} {expected}{hint}") from error
