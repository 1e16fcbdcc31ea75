"""What `resume` and `replay` share."""

import os
from pathlib import Path

from mlbench.cli.terminal import console
from mlbench.errors import ConfigError
from mlbench.planning.composer import Launcher
from mlbench.planning.composing import Configs
from mlbench.planning.library import Library
from mlbench.reporting.text import printable


def where(overrides: list[str]) -> tuple[Path | None, Launcher | None]:
    """The folder and the launcher that the overrides name. What runs is the archive's to say."""
    out, rest = None, []
    for override in overrides:
        key, equals, value = override.partition("=")
        if key == "out" and value:
            out = Path(os.path.expanduser(value))
        elif equals and key.lstrip("+").startswith(("hydra/", "hydra.")):
            rest.append(override)
        else:
            raise ConfigError(
                f"{override}: an archive's plan is fixed. Only out=DIR and a launcher can be given."
            )
    return out, Configs(Library()).compose(rest)[0].launcher if rest else None


def announce_code(names: list[str]) -> None:
    listing("About to run code that the archive carries or names", names)


def listing(heading: str, items: list[str], otherwise: str | None = None) -> None:
    lines = [f"{heading}:", *(f"  {printable(item)}" for item in items)] if items else [otherwise]
    for line in filter(None, lines):
        console(stderr=True).print(line, soft_wrap=True)
