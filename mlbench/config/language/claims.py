"""What a benchmark says of its results and its size: `tolerance`, `quality`, `items`, `flops` and `bytes`."""

import math
from typing import Any

from mlbench.config.reading.parsing import scalar
from mlbench.core.plan import Budget
from mlbench.errors import Invalid, mapping, only_known
from mlbench.kinds.shared import targets

KEYS = ("tolerance", "quality", "items", "flops", "bytes")
# The range of each limit, and an example.
LIMITS = {
    "cosine": (0, 1, "0.99"),
    "top1": (0, 1, "0.9"),
    "relative_error": (0, math.inf, "0.1"),
    "kl": (0, math.inf, "0.01"),
    "at_least": (-math.inf, math.inf, "0.9"),
}


def parse(values: dict[str, Any]) -> dict[str, Any]:
    """As fields of a Definition."""
    unit, items = _items(values.get("items"))
    return {
        "tolerance": _number(values.get("tolerance"), "tolerance", 0, math.inf, "1e-3"),
        "quality": _budget(values.get("quality")),
        "items": items,
        "items_unit": unit,
        **{key: _count(values.get(key), key) for key in ("flops", "bytes")},
    }


def _number(value: Any, key: str, least: float, most: float, example: str) -> float | None:
    number = scalar(value) if isinstance(value, str) else value
    if number is None or (type(number) in (int, float) and math.isfinite(number) and least <= number <= most):
        return number
    bounds = f" from {least} to {most}" if most < math.inf else "" if least < 0 else f" of {least} or more"
    raise Invalid(key, f"expected a number{bounds}, such as {example}, not {value!r}")


def _count(value: Any, key: str) -> int | None:
    number = _number(value, key, 1, math.inf, "1024")
    if number is not None and number % 1:
        raise Invalid(key, f"expected a whole number, not {value!r}")
    return None if number is None else int(number)


def _items(value: Any) -> tuple[str | None, int | None]:
    if not isinstance(value, dict):
        return None, _count(value, "items")
    if len(value) != 1 or None in value.values():
        raise Invalid(
            "items", f"expected one unit and its count per call, as in {{tokens: 1024}}, not {value!r}"
        )
    ((unit, count),) = value.items()
    return str(unit), _count(count, f"items.{unit}")


def _budget(value: Any) -> Budget | None:
    if value is None:
        return None
    written = mapping(value, "quality", "{cosine: 0.99}")
    only_known(written, Budget.model_fields, "quality")
    if (written.get("metric") is None) != (written.get("at_least") is None):
        raise Invalid(
            "quality",
            'give both or neither of `metric` and `at_least`, as in {metric: "m.py:accuracy", at_least: 0.9}',
        )
    limits = {key: _number(written.get(key), f"quality.{key}", *LIMITS[key]) for key in LIMITS}
    metric = None if written.get("metric") is None else targets.checked(written["metric"], "quality.metric")
    return Budget(metric=metric, **limits)
