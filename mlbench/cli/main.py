"""The `mlbench` command: picks the command, and turns errors into messages and exit statuses."""

import argparse
import pkgutil
import sys
import textwrap
from collections.abc import Collection, Sequence
from pathlib import Path

from mlbench.cli import arguments, process
from mlbench.config import subjects
from mlbench.errors import INTERRUPTED, ConfigError, MlbenchError, unknown
from mlbench.reporting.text import printable


def main(argv: Sequence[str] | None = None) -> int:
    process.prepare_streams()
    try:
        try:
            status = _run(list(sys.argv[1:] if argv is None else argv))
        except SystemExit as stop:
            # This is how argparse ends after --help or a usage error.
            status = int(stop.code or 0)
        sys.stdout.flush()
    except MlbenchError as error:
        lines = f"mlbench: {error}".split("\n")
        print(*map(printable, lines), sep="\n", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("mlbench: interrupted", file=sys.stderr)
        return INTERRUPTED
    return status


def _run(argv: list[str]) -> int:
    top, commands = arguments.parsers()
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    # A bare --cfg must not take the override that follows it for its value.
    argv = [
        "--cfg=job" if word in ("-c", "--cfg") and "=" in after else word
        for word, after in zip(argv, [*argv[1:], ""], strict=False)
    ]
    name = argv[0] if argv and argv[0] in commands else None
    if name is None or "--cfg" in arguments.flags(commands[name]):
        _refuse_hydra_flags(argv)
    if name is None:
        flags, words = arguments.sweep_flags().parse_known_args(argv)
        name = _command(words, commands)
        if not argv or (name is None and {"-h", "--help"} & set(words)):
            _print_help(top, flags.config_dir)
            return 0 if argv else ConfigError.exit_status
    if name:
        argv.remove(name)
    parser = commands[name or "run"]
    options, surplus = parser.parse_known_intermixed_args(argv)
    if surplus and not surplus[0].startswith("-"):
        parser.error(f"unrecognized arguments: {' '.join(surplus)}")
    if surplus:
        hint = " A setting has no dashes, as in backend=tf,jax" if "cfg" in options else ""
        raise ConfigError(unknown("flag", surplus[0].partition("=")[0], arguments.flags(parser)) + hint)
    return pkgutil.resolve_name(options.handler)(options)


def _refuse_hydra_flags(argv: list[str]) -> None:
    """Before argparse sees them, since it would read `-cn` as `-c n`."""
    for word in argv:
        for spellings, advice in arguments.HYDRA_FLAGS.items():
            if (flag := word.partition("=")[0]) in spellings:
                raise ConfigError(f"{flag} is a flag of Hydra's that mlbench does not take. {advice}")


def _command(words: list[str], commands: Collection[str]) -> str | None:
    """The command among words that may start with flags, as `-m plan` does. None if they are overrides."""
    first = next((word for word in words if word not in ("--", "-h", "--help")), "")
    if first in commands:
        return first
    if not first or "=" in first or first.startswith(("~", "+", "-")) or subjects.subject(first):
        return None
    if first.lower().endswith((".yaml", ".yml")):
        raise ConfigError(
            f"{first}: an experiment is run by its name. With the file in ./conf/experiment/, "
            f"write +experiment={Path(first).stem}"
        )
    if advice := subjects.near_miss(first):
        raise ConfigError(f"{first}: {advice}")
    raise ConfigError(f"{unknown('command', first, commands)} To run an experiment: +experiment={first}")


def _print_help(parser: argparse.ArgumentParser, config_dirs: list[Path]) -> None:
    from mlbench.config.library import Library

    library = Library(config_dirs)
    print(
        parser.format_help(),
        "presets and experiments, chosen as in measure=quick or +experiment=ops:",
        sep="\n",
    )
    for group in library.shipped_groups():
        line = printable(f"{group}: {', '.join(library.options(group))}")
        print(textwrap.fill(line, 80, initial_indent="  ", subsequent_indent="    "))
