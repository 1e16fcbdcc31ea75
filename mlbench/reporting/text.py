"""Users' text made safe to show, and counts in words. It imports nothing slow, since `--help` needs it."""

import re
from collections.abc import Sequence

ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
# Control characters, line separators, marks that reverse the direction of text, and lone surrogates.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# More names than this would bury the sentence that they are in.
MOST_LISTED = 10


def plain(text: object) -> str:
    """For results: one line, without control characters or escape sequences such as colours."""
    return UNPRINTABLE.sub(" ", ESCAPE_SEQUENCE.sub("", str(text)))


def printable(text: str) -> str:
    """For messages: unprintable characters are escaped, since they may be the cause of the error."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def listed(items: Sequence[str], separator: str = ", ") -> str:
    more = len(items) - MOST_LISTED
    return separator.join([*items[:MOST_LISTED], *([f"and {more:,} more"] if more > 0 else [])])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
