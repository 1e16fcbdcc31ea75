"""The `mlbench` command: finds the subcommand, and turns errors into messages and exit statuses."""

import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import mlbench
from mlbench.cli import flags
from mlbench.errors import INTERRUPTED, ConfigError, MlbenchError, unknown
from mlbench.reporting.text import printable

# What a shell reports for a program that SIGPIPE ended.
PIPE_CLOSED = 141


class Command(NamedTuple):
    name: str
    # It has `main(argv) -> int`, and is imported only when it is asked for.
    module: str
    help: str


COMMANDS = (
    Command("plan", "mlbench.cli.plan", "validate a sweep and list its cases, running nothing"),
    Command("list", "mlbench.cli.list", "show the experiments, operators, models or backends"),
    Command("new", "mlbench.cli.new", "write an experiment to start from"),
    Command("doctor", "mlbench.cli.doctor", "check the backends, the devices and this machine's noise"),
    Command("show", "mlbench.cli.show", "print an archive's table"),
    Command("report", "mlbench.cli.report", "write an archive as one offline HTML file"),
    Command("export", "mlbench.cli.export", "write an archive as CSV, Markdown or Parquet"),
    Command("compare", "mlbench.cli.compare", "look for regressions between archives or contenders"),
    Command("resume", "mlbench.cli.resume", "finish an interrupted sweep"),
    Command("replay", "mlbench.cli.replay", "run an archive's cases again"),
    Command("pack", "mlbench.cli.pack", "make one file of an archive"),
    Command("schema", "mlbench.cli.schema", "print the JSON Schema of experiment files, for editors"),
    Command("completion", "mlbench.cli.completion", "print the completion script for bash, zsh or fish"),
)


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A name may have letters that the stream's encoding lacks.
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except MlbenchError as error:
        lines = f"mlbench: {error}".split("\n")
        print(*map(printable, lines), sep="\n", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("mlbench: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except SystemExit as stop:
        # This is how argparse ends after --help or a usage error.
        if isinstance(stop.code, str):
            raise
        return stop.code or 0
    return status


def _dispatch(argv: list[str]) -> int:
    modules = {command.name: command.module for command in COMMANDS}
    if argv and argv[0] in modules:
        return importlib.import_module(modules[argv[0]]).main(argv[1:])
    if argv[:1] == ["help"]:
        return _dispatch([*argv[1:2], "--help"])
    given = flags.parse(argv, "mlbench")
    first = given.overrides[0] if given.overrides else ""
    if first in modules:
        # Flags came before the command, as in `mlbench -m plan ...`.
        argv.remove(first)
        return _dispatch([first, *argv])
    if first and "=" not in first and not first.startswith(("~", "+")):
        if first.lower().endswith((".yaml", ".yml")):
            raise ConfigError(
                f"{first}: an experiment is run by its name. With the file in ./conf/experiment/, "
                f"write +experiment={Path(first).stem}"
            )
        raise ConfigError(f"{unknown('command', first, modules)} To run an experiment: +experiment={first}")
    if given.version:
        print(f"mlbench {mlbench.__version__}")
        return 0
    if given.help or not argv:
        from mlbench.cli import usage

        print(usage.text([(command.name, command.help) for command in COMMANDS], given.config_dirs))
        return 0 if given.help else ConfigError.exit_status
    if given.cfg:
        from mlbench.cli import config

        return config.show(given)
    return importlib.import_module("mlbench.cli.run").main(given.overrides, given.config_dirs)
