"""Whether a case can run, as far as that is known without trying. No setting is ever ignored."""

from collections.abc import Collection
from typing import Any

from mlbench.core import backends, catalog
from mlbench.core.plan import Definition
from mlbench.kinds.base import Kind
from mlbench.kinds.registry import kind_of
from mlbench.worker import Backend, Settings

PRECISIONS = ("dtype", "autocast", "quantize")


def refusal(definition: Definition, settings: Settings) -> str | None:
    """Why the case is `unsupported`, if it is."""
    backend, kind = backends.backend(settings.backend), kind_of(definition)
    values = catalog.dotted(settings)
    return (
        backend.refusal(settings)
        or _unlisted_by_backend(backend, catalog.changed(values))
        or kind.refusal(definition, settings, backend)
        or _unlisted_by_kind(kind, values)
        or _mixed_precisions(settings)
    )


def runs_with_defaults(definition: Definition, settings: Settings) -> bool:
    """Whether the backend would run the benchmark, in some dtype, if nothing else were asked of it."""
    backend = backends.backend(settings.backend)
    own = {"backend": backend.name, "compile": backend.compile[0], "device": backend.devices[0]}
    plain = catalog.CASE_DEFAULTS | own | {"batch_size": settings.batch_size}
    tries = (Settings(**catalog.as_fields(plain | {"dtype": dtype})) for dtype in catalog.choices("dtype"))
    return any(refusal(definition, each) is None for each in tries)


def _unlisted_by_backend(backend: Backend, changed: Collection[str]) -> str | None:
    own = [group.__name__.lower() for group in backend.setting_groups]
    for key in changed:
        name = key.partition(".")[0]
        if "backend" in catalog.ROWS[key].applied_by and name not in (
            *backend.applied_settings,
            *backend.special,
            *own,
        ):
            return f"{backend.name} has no {name} setting; leave it at its default"
    return None


def _unlisted_by_kind(kind: Kind, values: dict[str, Any]) -> str | None:
    for key in (key for key, row in catalog.ROWS.items() if "kind" in row.applied_by and key in values):
        allowed = kind.applied_settings.get(key, [catalog.CASE_DEFAULTS[key]])
        if allowed is not None and values[key] not in allowed:
            choices = " or ".join(map(catalog.typed, allowed))
            asked = f"{key}={catalog.typed(values[key])}"
            return f"{kind.suffix or kind.key} benchmarks have no {asked}; use {key}={choices}"
    return None


def _mixed_precisions(settings: Settings) -> str | None:
    asked = [
        f"{key}={value}" for key in PRECISIONS if (value := getattr(settings, key)) != getattr(Settings, key)
    ]
    if len(asked) > 1:
        return (
            f"{' and '.join(asked)} exclude each other: quantize and autocast both start from float32. "
            "Give only one"
        )
    return None
