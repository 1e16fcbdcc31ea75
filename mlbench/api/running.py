"""`mlbench.run`: a sweep, from the words of a command line or from an experiment as a mapping."""

import contextlib
import os
import re
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlbench.api.archives import Archive, load
from mlbench.api.progress import display
from mlbench.config.hydra_loader import Launcher
from mlbench.config.inline import Inline
from mlbench.config.sweep import Sweep, plan
from mlbench.errors import ConfigError
from mlbench.sweeps.execution import Assignment, Watcher, begin
from mlbench.sweeps.launching import dispatch

# Hydra keeps state of its own for the whole process.
_planning = threading.Lock()


def run(
    overrides: Sequence[str] | Mapping[str, Any],
    more: Sequence[str] = (),
    *,
    name: str = "python",
    progress: bool = False,
) -> Archive:
    """Run a sweep and return its archive. Without `progress` it prints nothing.

    It takes the words of a command line, or a mapping with what an experiment's file holds and then any
    `more` words. `name` is that experiment's.
    """
    inline = experiment(name, overrides) if isinstance(overrides, Mapping) else None
    words = [*([] if inline else _words(overrides)), *_words(more)]
    sweep = planned([word for word in words if word not in ("-m", "--multirun")], inline)
    # No command line would run the mapping.
    return carry_out(begin(sweep, [] if inline else ["mlbench", *words]), sweep.launcher, progress)


def _words(overrides: Any) -> list[str]:
    if isinstance(overrides, str):
        raise ConfigError(f"the overrides must be a list of words, as in {overrides.split()}")
    words = list(overrides) if hasattr(overrides, "__iter__") and not isinstance(overrides, Mapping) else None
    if words is None or not all(isinstance(word, str) for word in words):
        raise ConfigError(f"the overrides must be a list of words, as in ['threads=1,2'], not {overrides!r}")
    return words


def experiment(name: str, data: Mapping[str, Any]) -> Inline:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
        raise ConfigError(f"name: expected letters, digits, _, - and ., not {name!r}")
    return Inline(name, _plain(data, ""))


def _plain(value: Any, key: str) -> Any:
    """As YAML would have given it."""
    if isinstance(value, Mapping):
        return {str(name): _plain(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item, key) for item in value]
    if isinstance(value, np.generic):
        return _plain(value.item(), key)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if type(value).__name__ == "dtype":
        return str(value).rpartition(".")[2]
    advice = " Callables and arrays go to mlbench.benchmark, as its first argument and its `inputs`."
    raise ConfigError(
        f"{key}: expected text, a number, a list or a mapping, not a {type(value).__name__}."
        + advice * (callable(value) or hasattr(value, "shape"))
    )


def planned(words: Sequence[str], inline: Inline | None) -> Sweep:
    with _planning:
        sweep = plan(words, inline=inline)
    for text in sweep.warnings:
        warnings.warn(text, stacklevel=3)
    return sweep


def carry_out(assignment: Assignment, launcher: Launcher | None, progress: bool) -> Archive:
    try:
        with display(assignment) if progress else contextlib.nullcontext(Watcher()) as watcher:
            dispatch(assignment, launcher, watcher)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"The comparisons that had finished are in {assignment.archive}")
        raise
    return load(assignment.archive)
