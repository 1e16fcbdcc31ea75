"""Where tables are written: to a stream, to a string or to a notebook's cell."""

import io
import sys
from typing import IO, Any

from rich.console import Console

# Output that goes to a pipe or a file has no width of its own, and must not be cut or wrapped.
PIPED_WIDTH = 10_000
# A cell scrolls sideways if it is narrower.
NOTEBOOK_WIDTH = 120
CELL = '<pre style="white-space:pre;overflow-x:auto;line-height:1.25">{code}</pre>'


def console(stderr: bool = False) -> Console:
    """A console on which users' text stays text. Rich itself honours NO_COLOR."""
    stream = sys.stderr if stderr else sys.stdout
    return _console(stderr=stderr, width=None if stream.isatty() else PIPED_WIDTH)


def _console(**options: Any) -> Console:
    return Console(markup=False, emoji=False, highlight=False, force_jupyter=False, **options)


class Printable:
    """It prints as its table, and shows as that in a notebook."""

    def _show(self, console: Console) -> None:
        raise NotImplementedError

    def __str__(self) -> str:
        """As wide as standard output, and in the characters that it has."""
        like = console()
        file: IO[str] = io.TextIOWrapper(io.BytesIO(), like.encoding, "replace", newline="")
        self._show(_console(file=file, width=like.width, color_system=None))
        file.seek(0)
        return file.read().rstrip("\n")

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        page = _console(file=io.StringIO(), width=NOTEBOOK_WIDTH, color_system="standard", record=True)
        self._show(page)
        return page.export_html(code_format=CELL, inline_styles=True)
