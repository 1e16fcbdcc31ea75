"""`mlbench plot`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from mlbench.errors import ConfigError
from mlbench.reporting import extras, files
from mlbench.reporting.text import plain
from mlbench.results.archive import load
from mlbench.results.bisection import Line
from mlbench.sweeps.bisection import running

FORMATS = {".png": "png", ".svg": "svg"}


def plot_command(options: Namespace) -> int:
    archive = load(options.archive)
    source = archive.path
    target = options.output or (source / "plot.png" if source.is_dir() else source.with_suffix(".png"))
    form = FORMATS.get(target.suffix.lower())
    if form is None:
        raise ConfigError(f"{target}: end the name in {' or '.join(FORMATS)}.")
    files.check(target, source, options.force)
    extras.require("A plot", "matplotlib")
    from mlbench.reporting.plots import picture
    from mlbench.reporting.plots.choosing import Choice

    choice = Choice(options.kind, options.x, options.y, options.only, options.where)
    if running.is_bisection(archive):
        content = picture.of_bisection(archive, running.run(source, OnlyReading(source)), choice, form)
    else:
        content = picture.of_sweep(archive, choice, form)
    files.write(target, content)
    print(f"Wrote {plain(target)}")
    return 0


class OnlyReading(running.Watcher):
    """A bisection's findings come from searching its records again. This stops it where it would run code."""

    def __init__(self, source: Path) -> None:
        self.source = source

    def starting(self, line: Line, points: Sequence[int], doing: str) -> None:
        raise ConfigError(f"This bisection is unfinished. Go on with: mlbench resume {self.source}")
