"""An experiment that has no file: it comes from the command line or from Python."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlbench.config.reading.documents import Document

# What messages name in place of a file.
PATH = Path("the experiment")


@dataclass(frozen=True)
class Inline:
    # Letters, digits, `_`, `-` and `.`, since it also names the file that the archive gets.
    name: str
    # What an experiment's file would hold, as plain values.
    data: dict[str, Any]

    @property
    def config(self) -> str:
        return f"experiment/{self.name}"

    @property
    def document(self) -> Document:
        return Document(PATH, self.data, {})
