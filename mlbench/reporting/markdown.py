"""Markdown tables, and escaping of users' text."""

import re
from collections.abc import Iterable, Sequence

from mlbench.reporting.text import plain

# An underscore inside a word means nothing, and names are full of them.
MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])")


def escape(text: object) -> str:
    escaped = MARKUP.sub(r"\\\g<0>", plain(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells must be escaped already."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
