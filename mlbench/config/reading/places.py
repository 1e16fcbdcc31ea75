"""Where a value was written, so that a message can point at it."""

from dataclasses import dataclass
from pathlib import Path

from mlbench.errors import ConfigError


@dataclass(frozen=True)
class Place:
    # None is the command line.
    file: Path | None = None
    line: int | None = None

    def __str__(self) -> str:
        if self.file is None:
            return "command line"
        here = Path.cwd()
        file = self.file.relative_to(here) if self.file.is_relative_to(here) else self.file
        return f"{file}, line {self.line}" if self.line else str(file)

    def error(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"{self}: {key}: {problem}" if key else f"{self}: {problem}")


COMMAND_LINE = Place()
