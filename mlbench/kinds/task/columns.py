"""What a table's columns hold: numbers, classes, tokens, or only the number of the row."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from mlbench.kinds.task.table import NUMBER, Table, shown

DECIMAL_MARKS = {"point": ".", "comma": ","}
# Ambiguous, like 1,234: the mark may separate decimals or thousands.
GROUPED = re.compile(r"[+\-\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# What pandas, R and databases call a column that identifies rows.
INDEX = re.compile(r"|unnamed: [0-9]+|index|id", re.IGNORECASE)
# How tools write a value that is missing.
MISSING = re.compile(r"|n/?a|nan|null|<na>|\?|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
# Near the limit of float32. It also keeps the squares in a column's variance finite.
LARGEST = 1e38


def is_index(table: Table, position: int) -> bool:
    """A column that is named like an index, or not at all, and that is empty or tells all rows apart."""
    if not INDEX.fullmatch(table.header[position]):
        return False
    distinct = {cell for _, cell in table.cells(position)}
    # The index that pandas writes may repeat, as it does after joining two frames.
    leading = not any(table.header[:position]) and table.header[position].lower() not in ("index", "id")
    return leading or distinct == {""} or len(distinct) == len(table.rows)


def numbers(table: Table, positions: Sequence[int], decimal: str | None) -> np.ndarray:
    """[rows, positions], in float64."""
    for row, cells in table.rows:
        for position in positions:
            if not NUMBER.fullmatch(cells[position]):
                raise table.error(row, position, _not_a_number(table, position, cells[position]))
    _check_decimal_marks(table, positions, decimal)
    found = np.array([[_value(cells[position]) for position in positions] for _, cells in table.rows])
    for index, column in np.argwhere(np.abs(found) > LARGEST)[:1]:
        row, cells = table.rows[index]
        problem = f"{shown(cells[positions[column]])} is too large; the limit is {LARGEST:g}"
        raise table.error(row, positions[column], problem)
    for position, column in zip(positions, found.T, strict=True):
        name = table.header[position]
        # In a file that is sorted by class, the row's number would leak the class.
        if (np.diff(column) == 1).all() or INDEX.fullmatch(name):
            fix = f"list {shown(name)} in args.ignore" if name else "delete it, or give it a name"
            problem = f"this column may be an index, not a feature; {fix}"
            raise table.error(table.rows[0][0], position, problem)
    return found


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\u2212", "-"))


def _not_a_number(table: Table, position: int, cell: str) -> str:
    if MISSING.fullmatch(cell):
        return f"{shown(cell) if cell else 'an empty cell'} is no value; fill it in, or delete the row"
    return (
        f"{shown(cell)} is not a number. Write it with no unit or thousands separator, or list "
        f"{shown(table.header[position])} in args.ignore"
    )


def _check_decimal_marks(table: Table, positions: Sequence[int], decimal: str | None) -> None:
    """The file must have one decimal mark, and one that cannot be a thousands separator."""
    marked = [
        (row, position, cells[position], name)
        for row, cells in table.rows
        for position in positions
        for name, mark in DECIMAL_MARKS.items()
        if mark in cells[position]
    ]
    telling = next((entry for entry in marked if not GROUPED.fullmatch(entry[2])), None)
    if decimal:
        reason = f"args.decimal is {decimal}"
    elif telling:
        decimal, reason = telling[3], f"row {telling[0]} has {shown(telling[2])}"
    elif table.separator == ",":
        decimal, reason = "point", "the file is separated by commas, and args.decimal is not comma"
    for row, position, cell, name in marked:
        if decimal is None:
            problem = f"the {name} in {shown(cell)} may mark decimals or thousands"
            fix = f"set args.decimal={name}, or remove the thousands separators"
            raise table.error(row, position, f"{problem}; {fix}")
        if name != decimal:
            problem = f"{shown(cell)} has a {name}, but {reason}"
            raise table.error(row, position, f"{problem}; use one decimal mark and no thousands separator")


def classes(table: Table, position: int) -> np.ndarray:
    """Each row's class. They are numbered as they appear, so that their spelling changes nothing."""
    known: dict[object, tuple[int, int, str]] = {}
    found = []
    for row, cell in _texts(table, position):
        if MISSING.fullmatch(cell):
            problem = f"{shown(cell)} may stand for a missing label; delete the row, or rename the class"
            raise table.error(row, position, problem)
        cell = " ".join(cell.split())
        meaning = _value(cell) if NUMBER.fullmatch(cell) else cell.casefold()
        number, first, spelt = known.setdefault(meaning, (len(known), row, cell))
        if cell != spelt:
            problem = f"{shown(cell)} may be the class {shown(spelt)} of row {first}, or another"
            raise table.error(row, position, f"{problem}; spell them alike, or rename one")
        found.append(number)
    # A typing error, or a row of totals, makes a class of its own.
    for (_, first, spelt), count in zip(known.values(), np.bincount(found), strict=True):
        if count == 1:
            problem = f"no other row has the class {shown(spelt)}, so it cannot be both learnt and scored"
            raise table.error(first, position, f"{problem}; correct it, delete the row, or check args.label")
    return np.array(found, np.int32)


def tokens(table: Table, position: int) -> list[list[str]]:
    return [cell.split() for _, cell in _texts(table, position)]


def _texts(table: Table, position: int) -> Iterator[tuple[int, str]]:
    for row, cell in table.cells(position):
        if not cell:
            raise table.error(row, position, "the cell is empty; fill it in, or delete the row")
        if "\n" in cell or "\r" in cell:
            # Two stray quotes make one cell of all the rows between them.
            raise table.error(row, position, f"{shown(cell)} spans several lines; look for a stray quote")
        yield row, cell
