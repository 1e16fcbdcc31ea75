"""The optional parts of a plugin. Each is a module in the plugin's package that satisfies a Protocol here.

The Protocol, such as `training.TrainingPart`, is in the module with the same name as the plugin's.
"""

from __future__ import annotations

from typing import TypeVar

from mlbench.worker.backend import Backend
from mlbench.worker.outcomes import Failure

Part = TypeVar("Part")


def name(part: type) -> str:
    return part.__module__.rpartition(".")[2]


def has(backend: Backend, part: type) -> bool:
    """This does not import the part, so the controller may call it."""
    return backend.has_part(name(part))


def module(backend: Backend, part: type) -> str:
    """The part's dotted name, for preloading."""
    return f"{type(backend).__module__}.{name(part)}"


def load(backend: Backend, part: type[Part]) -> Part:
    """Raises Unsupported where the plugin lacks the part."""
    found = backend.part(name(part))
    declared = {**vars(part), **getattr(part, "__annotations__", {})}
    if lacking := [member for member in declared if not (member.startswith("_") or hasattr(found, member))]:
        raise Failure(
            f"{module(backend, part)} does not implement {part.__name__}: it lacks {', '.join(lacking)}"
        )
    return found
