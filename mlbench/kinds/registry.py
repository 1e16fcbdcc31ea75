"""Finding the kinds, and the one that a definition belongs to."""

import functools
import importlib
from pathlib import Path

from mlbench.core.plan import Definition
from mlbench.errors import Invalid
from mlbench.kinds.base import Kind


@functools.cache
def by_key() -> dict[str, list[Kind]]:
    """The kinds of each YAML key. Saved models share `file`, and their suffix tells them apart."""
    found: dict[str, list[Kind]] = {}
    for path in sorted(Path(__file__).parent.glob("*/kind.py")):
        kind = importlib.import_module(f"{__package__}.{path.parent.name}.kind").KIND
        found.setdefault(kind.key, []).append(kind)
    return found


def options(key: str) -> list[str]:
    return [option for kind in by_key()[key] for option in kind.options]


def kind_of(definition: Definition) -> Kind:
    kinds, target = by_key()[definition.kind], definition.target
    for kind in kinds:
        if not kind.suffix or (isinstance(target, str) and Path(target).suffix.lower() == kind.suffix):
            return kind
    suffixes = " or ".join(kind.suffix for kind in kinds)
    raise Invalid(definition.kind, f"expected the path of a {suffixes} file, not {target!r}.")
