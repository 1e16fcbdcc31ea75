"""Users' text in a picture: the fonts that have its characters, and lines that fit a width."""

from functools import cache

from matplotlib import font_manager
from matplotlib.textpath import text_to_path
from rich.cells import cell_len

# It comes with matplotlib, so a picture looks the same on every machine.
FAMILY = "DejaVu Sans"
# This one has a box for every character.
PLACEHOLDERS = "Last Resort"
# Of the font's size, for a terminal's cell of a character that `FAMILY` lacks.
CELL_WIDTH = 0.6


@cache
def family(letter: str) -> str | None:
    """An installed font that has it."""
    regular = (f for f in font_manager.fontManager.ttflist if (f.style, f.weight) == ("normal", 400))
    for entry in sorted(regular, key=lambda entry: (entry.name != FAMILY, entry.name)):
        if not entry.name.startswith(PLACEHOLDERS) and _has(entry.fname, letter):
            return entry.name
    return None


def families(text: str) -> list[str]:
    return list(dict.fromkeys([FAMILY, *filter(None, map(family, text))]))


def drawable(text: str) -> str:
    """A character that no font has is written as its escape, since boxes would make names look alike."""
    return "".join(letter if family(letter) else ascii(letter)[1:-1] for letter in text)


def width(text: str, size: float) -> float:
    return size * sum(map(_advance, text))


def shortened(text: str, most: int) -> str:
    """Names tend to differ at their ends, so the middle goes."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def wrap(text: str, size: float, room: float) -> list[str]:
    """A word is broken only if it is wider than a line."""
    lines = [""]
    for word in text.split():
        if lines[-1] and width(f"{lines[-1]} {word}", size) <= room:
            lines[-1] += f" {word}"
            continue
        lines.append("")
        for letter in word:
            if width(lines[-1] + letter, size) > room:
                lines.append("")
            lines[-1] += letter
    return list(filter(None, lines))


def _has(file: str, letter: str) -> bool:
    try:
        return bool(font_manager.get_font(file).get_char_index(ord(letter)))
    except (OSError, RuntimeError):
        # matplotlib's list of fonts is a cache, which may name a file that has gone.
        return False


@cache
def _advance(letter: str) -> float:
    if family(letter) != FAMILY:
        return CELL_WIDTH * cell_len(letter)
    # A space has no extent by itself.
    font = font_manager.FontProperties(family=[FAMILY], size=1)
    around, alone = (
        text_to_path.get_text_width_height_descent(t, font, False) for t in (f"|{letter}|", "||")
    )
    return around[0] - alone[0]
