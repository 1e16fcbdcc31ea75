"""Every operator's mathematics, by name."""

from mlbench.errors import Invalid, unknown
from mlbench.graphs.operators import (
    elementwise,
    images,
    indexing,
    movement,
    normalisation,
    products,
    recurrent,
    reductions,
)
from mlbench.graphs.operators.record import Operator

__all__ = ["OPERATORS", "Operator", "operator"]

OPERATORS: dict[str, Operator] = {
    record.name: record
    for family in (images, products, recurrent, normalisation, elementwise, reductions, movement, indexing)
    for record in family.OPERATORS
}


def operator(name: object) -> Operator:
    if not isinstance(name, str) or name not in OPERATORS:
        raise Invalid("op", f"{unknown('operator', name, OPERATORS)} `mlbench list ops` shows them all.")
    return OPERATORS[name]
