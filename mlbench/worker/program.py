"""A prepared case: the call that is timed, and what the worker may do around it."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Callable

import numpy as np


@dataclass
class Program:
    # `call(*args)` is all that is timed. It should be the framework's own callable where there is one.
    call: Callable[..., Any]
    args: tuple[Any, ...]
    # Turns a call's result (in `train`, the first's) into the arrays that are checked, as written:
    # `out.<index>`, `grad.<input>`, `loss` and `update.<weight>`. It may make further calls.
    evidence: Callable[[Any], dict[str, np.ndarray]]

    # Compilation that was done ahead of the first call. It counts towards `first_call_seconds`.
    compile_seconds: float = 0.0
    # Times and the record's figures are per batch.
    batches_per_call: int = 1
    # Runs before each slice, untimed: restores the weights.
    reset: Callable[[], None] | None = None
    # Runs after the first call and after the last slice. Raises Mismatch if later calls do other work.
    verify: Callable[[], None] | None = None
    # Makes another `args` with the same values in new memory, for `cache=cold`.
    fresh_args: Callable[[], tuple[Any, ...]] | None = None
    # For a call of which only a part counts: reads that part's seconds from the call's result.
    clock: Callable[[Any], float] | None = None

    # These go into the record as they are after `evidence` has run.
    settings: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Why this time must not be compared with the other contenders', if so.
    unranked: str | None = None
    # Where the call is a whole run, which has no bound: the step that it repeats, for the profiler.
    step: Program | None = None
    # `read(result, args)` gives the `out.*` and `grad.*` arrays of any one call (in training, its `loss`),
    # and makes no call itself. With it, later calls are checked too, and so are calls on new values, which
    # `fresh_args` must then take from `runtime.job.array`. It is None where results are random.
    read: Callable[[Any, tuple[Any, ...]], dict[str, np.ndarray]] | None = None
    # It may carry state from call to call by design. If two calls differ, later ones are then not checked.
    may_keep_state: bool = False
    # For the user's code, which gets more checks: the dtype of each input.
    users_inputs: dict[str, str] | None = None
    # Notes that have a name of their own in the record.
    caveats: dict[str, str] = field(default_factory=dict)
    # What the user's code imported: see `Record.imports`.
    imports: dict[str, dict[str, str]] = field(default_factory=dict)
    # What the model calls each `out.<index>`, or "" where it has no name.
    output_names: list[str] = field(default_factory=list)
    # For a saved model: from its file to a model that can be called.
    load_seconds: float | None = None
    # For an export: what holds the weights, and what makes a call's result a flat list of its outputs.
    model: Any = None
    flatten: Callable[[Any], list[Any]] | None = None
    # What it holds only for `before_call` to restore from, which is no part of the peak memory.
    spare_bytes: int = 0
    # `before_call(*args)` runs before every `call(*args)` and is waited for. It is in no reported time.
    # Each call is then timed by itself, and there is no device time or energy. `evidence` must run it
    # before any call of its own.
    before_call: Callable[..., None] | None = None


def leaves(result: Any) -> list[Any]:
    """The tensors of a result, which may nest tuples, lists, dataclasses and dicts (taken in key order)."""
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in leaves(item)]
    if isinstance(result, dict) or hasattr(result, "__dataclass_fields__"):
        return leaves([item for _, item in _members(result)])
    return [] if result is None else [result]


def named_leaves(result: Any, name: str = "") -> list[tuple[str, Any]]:
    """`leaves`, each with the dotted keys, fields and positions that lead to it."""
    if isinstance(result, (tuple, list, dict)) or hasattr(result, "__dataclass_fields__"):
        members = ((f"{name}.{key}" if name else str(key), item) for key, item in _members(result))
        return [leaf for key, item in members for leaf in named_leaves(item, key)]
    return [] if result is None else [(name, result)]


def _members(result: Any) -> list[tuple[Any, Any]]:
    if isinstance(result, dict):
        return [(key, result[key]) for key in sorted(result)]
    if isinstance(result, (tuple, list)):
        return list(zip(getattr(result, "_fields", range(len(result))), result))
    return [(each.name, getattr(result, each.name)) for each in fields(result)]
