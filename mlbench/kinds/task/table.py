"""Reading a CSV file as spreadsheets and scripts save it. What could be read in two ways is an error."""

import csv
import io
import json
import logging
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlbench.errors import Invalid, unknown

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
# The first line with which a file tells Excel its separator.
DECLARED = re.compile(r"\"?sep=([,;\t])\"?[ ]*(?=[\r\n])", re.IGNORECASE)
# Characters that cannot be seen, and that stripping whitespace leaves.
INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f]")
# Enough to recognise a cell by.
LONGEST_SHOWN = 40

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
    """The header is the first row that is not blank. The separator is the one that finds `label` in it."""
    text, separators = _text(path, name), list(SEPARATORS)
    if declared := DECLARED.match(text):
        text, separators = text[declared.end() :], [declared[1]]
    separator = _separator(text, name, label, separators)
    (_, header), *rows = _rows(text, name, separator)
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


def _rows(text: str, name: str, separator: str, strict: bool = True) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    number = 0
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        for number, cells in enumerate(reader, 1):
            if any(stripped := [cell.strip() for cell in cells]):
                yield number, stripped
    except csv.Error as error:
        problem = f'its quotes do not pair up ({error}). Quote whole cells, and write a quote in one as ""'
        raise Invalid("args.data", f"{name}, row {number + 1}: {problem}") from None


def _names(cells: list[str]) -> list[str]:
    return [" ".join(unicodedata.normalize("NFC", cell).casefold().split()) for cell in cells]


def _positions(header: list[str], column: str) -> list[int]:
    (wanted,) = _names([column])
    return [position for position, name in enumerate(_names(header)) if name == wanted]


def _separator(text: str, name: str, label: str, separators: list[str]) -> str:
    firsts = {each: next(_rows(text, name, each, strict=False), (0, [])) for each in separators}
    if not all(header for _, header in firsts.values()):
        raise Invalid("args.data", f"{name} is empty")
    fitting = [each for each, (_, header) in firsts.items() if len(header) > 1 and _positions(header, label)]
    if len(fitting) == 1:
        return fitting[0]
    number, header = max(firsts.values(), key=lambda first: len(first[1]))
    if fitting:
        ways = " or by ".join(SEPARATORS[each] for each in fitting)
        raise Invalid("args.data", f"{name}, row {number}: it may be separated by {ways}; quote its names")
    if sum(map(bool, header)) < 2:
        problem = (
            f"{shown(max(header))} is no header. The first row must name two or more columns, separated by "
            "commas, semicolons or tabs; delete any title or comment above it"
        )
        raise Invalid("args.data", f"{name}, row {number}: {problem}")
    problem = unknown("column", label, (cell[:LONGEST_SHOWN] for cell in header if cell))
    raise Invalid("args.label", f"{name}, row {number}, which must be the header: {problem}")


def _squared(header: list[str], rows: list[Row], name: str, separator: str) -> tuple[list[str], list[Row]]:
    """The header and the rows at one width. Empty cells at the end of a row may be there or not."""
    while not header[-1]:
        header = header[:-1]
    width = len(header)
    for number, cells in rows:
        if len(cells) < width or any(cells[width:]):
            count = max(position for position, cell in enumerate(cells, 1) if cell)
            problem = f"the header names {width} columns, but this row has {count}"
            if count > width:
                problem += f". Name every column, and quote a cell that holds {SEPARATORS[separator]}"
            else:
                problem += f", so column {count + 1} ({shown(header[count])}) has no value"
            raise Invalid("args.data", f"{name}, row {number}: {problem}")
    return header, [(number, cells[:width]) for number, cells in rows]
