"""Reading one config file, as people and their editors write it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlbench.config.reading import parsing
from mlbench.config.reading.places import Place

# The largest shipped experiment is about a hundredth of this.
MOST_BYTES = 2 * 2**20
PACKAGE = re.compile(r"#\s*@package\s+(\S+)")
# YAML does not count these as spaces, so a line that they indent would silently move to another level.
FALSE_INDENT = re.compile(r"^ *[\u00a0\u2000-\u200b\u202f\u3000]", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    path: Path
    data: dict[str, Any]
    # The line of each dotted key.
    lines: dict[str, int]
    # What the `# @package` line says.
    package: str | None = None

    def place(self, key: str) -> Place:
        while key and key not in self.lines:
            key = key.rpartition(".")[0]
        return Place(self.path, self.lines.get(key))


def read(path: Path) -> Document:
    text = _text(path)
    if indent := FALSE_INDENT.search(text):
        line = text.count("\n", 0, indent.start()) + 1
        raise Place(path, line).error(
            "", "this line is indented with no-break or wide spaces; use plain ones"
        )
    data, lines = parsing.parse(text, path)
    if data is None:
        raise Place(path).error(
            "", "the file is empty; `mlbench new NAME` writes an experiment to start from"
        )
    if not isinstance(data, dict):
        raise Place(path).error("", "the file must hold `key: value` lines, such as `benchmarks:`")
    return Document(path, data, lines, _package(text))


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise Place(path).error("", f"cannot be read: {error.strerror}") from error
    if len(content) > MOST_BYTES:
        raise Place(path).error("", f"the file is over the limit of {MOST_BYTES >> 20} MiB; split it")
    try:
        # YAML and JSON have the same rule for telling UTF-8, UTF-16 and UTF-32 apart.
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Place(path, line).error(
            "", "this is not UTF-8 or UTF-16 text; save the file as UTF-8"
        ) from error
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))


def _package(text: str) -> str | None:
    for line in map(str.strip, text.splitlines()):
        if header := PACKAGE.match(line):
            return header[1]
        if line and not line.startswith(("#", "---", "%")):
            break
    return None
