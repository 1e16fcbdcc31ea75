"""Reading a CSV file as spreadsheets and scripts save it. What could be read in two ways is an error."""

import csv
import io
import itertools
import json
import logging
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mlbench.errors import Invalid, unknown

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
# The first line with which a file tells Excel its separator.
DECLARED = re.compile(r"\"?sep=([,;\t])\"?[ ]*(?=[\r\n])", re.IGNORECASE)
# Characters that cannot be seen, and that stripping whitespace leaves.
INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f]")
# Enough to recognise a cell by.
LONGEST_SHOWN = 40
# The header is looked for in so many rows. Exports put a few lines above it, and instruments a few dozen.
SEARCHED_ROWS = 200
NUMBER = re.compile(r"[+\-\u2212]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    # The file as the user wrote it.
    name: str
    separator: str
    header: list[str]
    # Each row that is not blank, with its number as a spreadsheet shows it. All are as wide as the header.
    rows: list[Row]

    def position(self, column: str, argument: str) -> int:
        """Where the column of this name is, in any case. `argument` is the key that named it."""
        found = _positions(self.header, column)
        if not found:
            problem = unknown("column", column, filter(None, self.header))
            raise Invalid(f"args.{argument}", f"{self.name}: {problem}")
        if len(found) > 1:
            both = f"columns {found[0] + 1} and {found[1] + 1} are both called {shown(column)}"
            raise Invalid("args.data", f"{self.name}: {both}; rename one")
        return found[0]

    def cells(self, position: int) -> Iterator[tuple[int, str]]:
        return ((number, cells[position]) for number, cells in self.rows)

    def error(self, row: int, position: int, problem: str) -> Invalid:
        column = f"column {position + 1} ({shown(self.header[position])})"
        return Invalid("args.data", f"{self.name}, row {row}, {column}: {problem}")


def shown(text: str) -> str:
    return repr(text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}...")


def read(path: Path, name: str, label: str) -> Table:
    """The header is the row that names the `label` column, which also shows the separator."""
    text, separators = _text(path, name), list(SEPARATORS)
    if declared := DECLARED.match(text):
        text, separators = text[declared.end() :], [declared[1]]
    *_, first, separator = _find_header(text, name, label, separators)
    (_, header), *rows = _rows(text, name, separator, first)
    if not rows:
        raise Invalid("args.data", f"{name} has a header, but no rows below it")
    for number, cells in rows:
        if _names(cells) == _names(header):
            raise Invalid("args.data", f"{name}, row {number}: this is the header again; delete the row")
    return Table(name, separator, *_squared(header, rows, name, separator))


def _text(path: Path, name: str) -> str:
    from bs4.dammit import UnicodeDammit

    try:
        data = path.read_bytes()
    except FileNotFoundError:
        problem = f"there is no file {name}. A relative path starts at {Path.cwd()}"
        raise Invalid("args.data", problem) from None
    except OSError as error:
        raise Invalid("args.data", f"{name} cannot be read: {error.strerror}") from None
    # The code page cannot be detected, but any choice gives the same numbers and keeps labels distinct.
    encodings = [json.detect_encoding(data), "cp1252", "latin-1"]
    # For an empty file it would warn of characters that it has replaced.
    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)
    decoded = UnicodeDammit(data, user_encodings=encodings)
    text, marked = decoded.unicode_markup, decoded.detector.sniffed_encoding
    if text is None or "\0" in text or marked not in (None, decoded.original_encoding):
        raise Invalid("args.data", f"{name} is damaged, or is not a text file; save it as CSV in UTF-8")
    # Old tools end a file with Ctrl-Z.
    return unicodedata.normalize("NFC", INVISIBLE.sub("", text)).removesuffix("\x1a")


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(text: str, name: str, separator: str, first: int = 1, strict: bool = True) -> Iterator[Row]:
    """Those that are not blank, from the row `first` on. A title above it may use quotes as it likes."""
    lines = io.StringIO(text, newline="")
    above = itertools.islice(_reader(lines, separator), first - 1)
    number = 0
    try:
        for number, cells in enumerate(itertools.chain(above, _reader(lines, separator, strict)), 1):
            if number >= first and any(stripped := [cell.strip() for cell in cells]):
                yield number, stripped
    except csv.Error as error:
        problem = f'its quotes do not pair up ({error}). Quote whole cells, and write a quote in one as ""'
        if strict:
            raise Invalid("args.data", f"{name}, row {number + 1}: {problem}") from None


def _names(cells: list[str]) -> list[str]:
    return [" ".join(unicodedata.normalize("NFC", cell).casefold().split()) for cell in cells]


def _positions(header: list[str], column: str) -> list[int]:
    (wanted,) = _names([column])
    return [position for position, name in enumerate(_names(header)) if name == wanted]


def _width(cells: list[str]) -> int:
    """Without the empty cells at the end."""
    return max(position for position, cell in enumerate(cells, 1) if cell)


class _Candidate(NamedTuple):
    """A row that names the label column. The least is the header: a comment may mention the label too."""

    is_narrower_than_data: bool
    lists_a_later_header: bool
    number: int
    separator: str


def _candidates(rows: list[Row], label: str, separator: str) -> Iterator[_Candidate]:
    widths = [_width(cells) for _, cells in rows]
    naming = [index for index, (_, cells) in enumerate(rows) if len(cells) > 1 and _positions(cells, label)]
    for index in naming:
        number, cells = rows[index]
        # A class or a value may be spelt like the label. To take its row would lose the rows above it.
        continues = index and widths[index - 1] == widths[index] and not rows[index - 1][1][0].startswith("#")
        if not (continues and _has_data(cells)):
            fits = 1 < statistics.median_low(widths[index:]) <= widths[index]
            lists = any(_lists(cells, rows[later][1]) for later in naming if later > index)
            yield _Candidate(not fits, lists, number, separator)


def _has_data(cells: list[str]) -> bool:
    """Whether it has numbers, other than the 0, 1, 2 with which pandas names columns."""
    numbers = list(filter(NUMBER.fullmatch, cells))
    return bool(numbers) and (len(numbers) < 2 or numbers != list(map(str, range(len(numbers)))))


def _lists(comment: list[str], header: list[str]) -> bool:
    """As `Columns: a, b, label` does for `a,b,label`."""
    (opening, *listed), (first, *names) = _names(comment), _names(header)
    return listed == names and opening != first and re.split("[ :#]", opening)[-1] == first.rpartition(" ")[2]


def _find_header(text: str, name: str, label: str, separators: list[str]) -> _Candidate:
    starts = {
        each: list(itertools.islice(_rows(text, name, each, strict=False), SEARCHED_ROWS))
        for each in separators
    }
    found = sorted(each for separator, rows in starts.items() for each in _candidates(rows, label, separator))
    if not found:
        raise _no_header(list(starts.values()), name, label)
    best = found[0]
    ways = [SEPARATORS[each.separator] for each in found if each._replace(separator=best.separator) == best]
    if len(ways) > 1:
        problem = f"it may be separated by {' or by '.join(ways)}; put quotes around each column's name"
        raise Invalid("args.data", f"{name}, row {best.number}: {problem}")
    return best


def _no_header(starts: list[list[Row]], name: str, label: str) -> Invalid:
    """`starts` has the file's first rows as each separator splits them."""
    if not any(starts):
        return Invalid("args.data", f"{name} is empty")
    widths = [(statistics.median_low(_width(row) for _, row in rows), rows) for rows in starts if rows]
    usual, rows = max(widths, key=lambda each: each[0])
    if usual < 2:
        problem = (
            "has only one column. It needs two or more, separated by commas, semicolons or tabs. "
            "A quote that is never closed has the same effect"
        )
        return Invalid("args.data", f"{name} {problem}")
    wide = [(number, cells) for number, cells in rows if _width(cells) >= usual]
    number, header = min(wide, key=lambda row: row[1][0].startswith("# "))
    problem = unknown("column", label, (cell[:LONGEST_SHOWN] for cell in header if cell))
    return Invalid("args.label", f"{name}, row {number}, which seems to be the header: {problem}")


def _squared(header: list[str], rows: list[Row], name: str, separator: str) -> tuple[list[str], list[Row]]:
    """The header and the rows at one width. Empty cells at the end of a row may be there or not."""
    width = _width(header)
    header = header[:width]
    for number, cells in rows:
        if len(cells) < width or any(cells[width:]):
            count = _width(cells)
            problem = f"the header names {width} columns, but this row has {count}"
            if count > width:
                problem += f". Name every column, and quote a cell that holds {SEPARATORS[separator]}"
            else:
                problem += f", so column {count + 1} ({shown(header[count])}) has no value"
            raise Invalid("args.data", f"{name}, row {number}: {problem}")
    return header, [(number, cells[:width]) for number, cells in rows]
