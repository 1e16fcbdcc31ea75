"""The flags that go with overrides. Unlike Hydra's own, they may stand anywhere among them."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from mlbench.errors import ConfigError, unknown

FLAGS = (
    ("-m, --multirun", "accepted for Hydra's sake: every run is a sweep"),
    ("-cd, --config-dir DIR", "search DIR for configs, before ./conf"),
    ("-c, --cfg job|hydra|all", "print the composed config, running nothing"),
    ("-p, --package KEY", "with --cfg, print this key only"),
    ("--version", "print the version"),
    ("-h, --help", "print this"),
)
NAMES = [word.rstrip(",") for flag, _ in FLAGS for word in flag.split() if word.startswith("--")]


@dataclass(frozen=True)
class Flags:
    overrides: list[str]
    config_dirs: list[Path]
    cfg: str | None
    package: str | None
    version: bool
    help: bool


def parse(argv: list[str], program: str) -> Flags:
    parser = argparse.ArgumentParser(program, add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", action="append", type=Path, default=[])
    parser.add_argument("-c", "--cfg", nargs="?", const="job")
    parser.add_argument("-p", "--package")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("-h", "--help", action="store_true")
    try:
        found, words = parser.parse_known_args(argv)
    except argparse.ArgumentError as error:
        raise ConfigError(str(error)) from error
    if found.cfg and "=" in found.cfg:
        # A bare --cfg took the override that follows it for its value.
        words = [word for word in argv if word in words or word == found.cfg]
        found.cfg = "job"
    if found.cfg not in (None, "job", "hydra", "all"):
        raise ConfigError(f"--cfg takes job, hydra or all, not {found.cfg!r}")
    if found.package and not found.cfg:
        raise ConfigError("--package goes with --cfg, as in --cfg job --package measure")
    for word in words:
        if word.startswith("-") and word != "--":
            problem = unknown("flag", word.partition("=")[0], NAMES)
            raise ConfigError(f"{problem} A setting has no dashes, as in backend=tf,jax")
    overrides = [word for word in words if word != "--"]
    return Flags(overrides, found.config_dir, found.cfg, found.package, found.version, found.help)
