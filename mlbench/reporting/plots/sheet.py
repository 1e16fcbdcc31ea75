"""A picture that is filled from the top down, and grows as it is. Lengths are in points."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D, ScaledTranslation

from mlbench.reporting.plots import fonts

POINTS_PER_INCH, PIXELS_PER_INCH = 72, 144
WIDTH, MARGIN = 720, 16
ROOM = WIDTH - 2 * MARGIN
TITLE, NORMAL, SMALL = 12, 9, 8
LEADING = 1.4
INK, SOFT, FAINT, WARNING, FAILURE = "#1b2430", "#566273", "#e4e8ed", "#7a4f00", "#a5231a"
# Okabe and Ito's colours stay apart under colour blindness. In grey, the symbols and dashes do.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#3b3b3b", "#d55e00", "#cc79a7", "#56b4e9")
SYMBOLS = ("o", "s", "^", "D", "v", "<", ">", "p")
DASHES = ("-", "--", "-.", ":")
STYLE = {
    "font.family": [fonts.FAMILY, "sans-serif"],
    "font.size": SMALL,
    # A name may hold dollars.
    "text.parse_math": False,
    # Hinting would make text wider than it was measured.
    "text.hinting": "no_hinting",
    "svg.fonttype": "none",
    # The same archive then gives the same file.
    "svg.hashsalt": "mlbench",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": SOFT,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "xtick.color": SOFT,
    "ytick.color": SOFT,
}


def style(index: int) -> dict[str, Any]:
    """How a section's contender, or a series, is drawn."""
    choices = {"color": COLOURS, "marker": SYMBOLS, "linestyle": DASHES}
    return {key: values[index % len(values)] for key, values in choices.items()}


@contextmanager
def blank(form: str) -> Iterator["Sheet"]:
    """Neither the user's matplotlibrc nor their session changes the picture, and it changes neither."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # An SVG keeps such characters, for the viewer's fonts to draw.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Sheet(form)


class Sheet:
    def __init__(self, form: str) -> None:
        self.form, self.figure = form, Figure()
        # How far down it is filled.
        self.y: float = MARGIN
        inches = Affine2D().scale(1 / POINTS_PER_INCH, -1 / POINTS_PER_INCH) + self.figure.dpi_scale_trans
        self._from_corner = inches + ScaledTranslation(0, 1, self.figure.transFigure)
        self._frames: dict[Axes, tuple[float, float, float, float]] = {}

    def lettered(self, text: str) -> str:
        return text if self.form == "svg" else fonts.drawable(text)

    def lines(self, text: str, size: float, room: float) -> list[str]:
        return fonts.wrap(self.lettered(text), size, room)

    def write(
        self, lines: list[str], x: float, y: float, size: float, colour: str = INK, **more: Any
    ) -> float:
        """Returns where they end."""
        more = {"transform": self._from_corner, "size": size, "color": colour, **more}
        for line in lines:
            self.figure.text(x, y + size, line, family=[*fonts.families(line), "sans-serif"], **more)
            y += size * LEADING
        return y

    def paragraph(self, text: str, size: float = SMALL, colour: str = SOFT) -> None:
        self.y = self.write(self.lines(text, size, ROOM), MARGIN, self.y, size, colour)

    def legend(self, names: list[tuple[str, int]]) -> None:
        """Each name beside the style of its index."""
        x, bottom, sample = float(MARGIN), self.y, 28
        for name, index in names:
            lines = self.lines(name, NORMAL, ROOM - sample)
            needed = sample + max(fonts.width(line, NORMAL) for line in lines)
            if x + needed > MARGIN + ROOM:
                x, self.y = MARGIN, bottom
            xs, ys = [x, x + 12, x + 24], [self.y + NORMAL * 0.65] * 3
            drawn = Line2D(xs, ys, markevery=[1], markersize=5, transform=self._from_corner, **style(index))
            self.figure.add_artist(drawn)
            bottom = max(bottom, self.write(lines, x + sample, self.y, NORMAL))
            x += needed + MARGIN
        self.y = bottom

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1))
        self._frames[axes] = left, top, width, height
        return axes

    def content(self) -> bytes:
        tall = self.y + MARGIN
        self.figure.set_size_inches(WIDTH / POINTS_PER_INCH, tall / POINTS_PER_INCH)
        for axes, (left, top, width, height) in self._frames.items():
            axes.set_position((left / WIDTH, 1 - (top + height) / tall, width / WIDTH, height / tall))
        stream = io.BytesIO()
        metadata = {"Date": None} if self.form == "svg" else None
        self.figure.savefig(stream, format=self.form, dpi=PIXELS_PER_INCH, metadata=metadata)
        return stream.getvalue()
