"""`mlbench.load`, and the archive that prints as its table."""

from os import PathLike

from rich.console import Console

from mlbench.api.terminal import Printable
from mlbench.reporting.console import show
from mlbench.results import archive


class Archive(Printable, archive.Archive):
    """What a sweep wrote: `path`, `records`, `environment`, `problems`, `missing` and `frame()`."""

    def _show(self, console: Console) -> None:
        show(self, console)

    def __repr__(self) -> str:
        return str(self)


def load(path: str | PathLike[str]) -> Archive:
    """Open an archive's folder, or the file that `mlbench pack` made of it. No code in it is run."""
    return Archive(**vars(archive.load(path)))
