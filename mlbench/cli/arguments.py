"""Every command's arguments. It imports nothing slow, so that `--help` answers at once."""

import argparse
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mlbench import __version__
from mlbench.errors import ConfigError
from mlbench.results import gate_options

TOPICS = ("experiments", "ops", "models", "backends")
SHELLS = ("bash", "zsh", "fish")
CACHE_ACTIONS = ("list", "clear")
METRICS = gate_options.METRICS
CONFIG_PARTS = ("job", "hydra", "all")
ARCHIVE = "a sweep's folder, or the file that `mlbench pack` made of it"
WHAT_TO_RUN = "what to run (+experiment=NAME, a model or functions), and any settings"
THRESHOLD = "the smallest change that matters (default: 5%%)"
USAGE = """%(prog)s +experiment=NAME [KEY=VALUE,VALUE ...]    run a sweep
       %(prog)s MODEL [KEY=VALUE,VALUE ...]               FILE.onnx, FILE.keras,
                                                         hub:NAME or llm:NAME
       %(prog)s A.py:F A.py:G inputs.x=256x256            functions
       %(prog)s COMMAND [--help] ..."""
ABOUT = """Benchmark machine-learning frameworks against each other, with checked outputs.

example: mlbench +experiment=conv_sweep backend=tf,jax -m"""
OVERRIDES = """settings, as KEY=VALUE in Hydra's syntax (--cfg prints them all):
  backend=tf,jax   compare these, with the first as the baseline. The same goes
                   for compile, dtype, device, threads, layout, python,
                   install, rev, tag and variant
  mode=infer,grad  make a comparison for each value. The same goes for
                   batch_size, args.NAME and the names in your matrix
  only='conv*'     run only the benchmarks with such a name
  max_flops=1e10   leave out larger workloads
  measure=quick    time briefly, without intervals; or measure=thorough
  out=FOLDER       where the results go (default: a new folder in outputs/)"""
COMPARE_STATUS = """exit status:
  0  no regression was shown
  2  it cannot judge: no cases match, or they lack intervals, memory or p99
  3  a case is slower or larger, or worked and now fails or is gone
  4  with --strict, a regression cannot be ruled out"""
BISECT = """examples:
  mlbench bisect +experiment=mine install=numpy@2.0..2.4
  mlbench bisect +experiment=mine rev=v1.0..HEAD
  mlbench bisect ARCHIVE --format markdown    finish a search, or print it again

exit status:
  0  no slowdown was found
  1  nothing could be compared
  3  a release or commit made it slower, or changed its result"""
TUNE = """examples:
  mlbench tune hub:sentence-transformers/all-MiniLM-L6-v2 --budget 4m
  mlbench tune model.onnx --goal throughput batch_size=1,8,32 --max-p99 50ms
  mlbench tune +experiment=mine backend=torch,jax threads=1,2,4

If you give several values for some settings, it searches only those. Otherwise
it searches runtime, compiler, threads, layout, precision and quantisation. Give
a setting one value to keep it fixed.

exit status:
  0  every workload has a winner
  1  a workload has no winner: the budget was too small, or no contender was
     both correct and within the limits"""
# The rest of Hydra's flags, and what to do instead.
HYDRA_FLAGS = {
    ("--config-name", "-cn"): "Put the file in conf/experiment/, and write +experiment=NAME.",
    ("--config-path", "-cp"): "Add a folder of configs with --config-dir FOLDER.",
    ("--run", "-r"): "Leave it out: every run is a sweep, of one case or more.",
    ("--resolve",): "`mlbench plan` lists the cases with their values filled in.",
    ("--info", "-i"): "Use --cfg to print the config, or `mlbench plan` to list the cases.",
    ("--hydra-help",): "Use --help, or --cfg hydra to print Hydra's own config.",
    ("--shell-completion", "-sc"): "See `mlbench completion --help`.",
    ("--experimental-rerun",): "Use `mlbench replay ARCHIVE`.",
}
GOALS = ("time", "throughput")
SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600}
BYTES = {
    f"{prefix}{i}b": base**power
    for power, prefix in enumerate("kmgt", 1)
    for i, base in (("", 1000), ("i", 1024))
}
COMPLETION_SETUP = """To turn it on, add one line to the shell's start-up file:
  bash   eval "$(mlbench completion bash)"
  zsh    eval "$(mlbench completion zsh)"     (after compinit)
  fish   mlbench completion fish | source"""


def sweep_flags() -> argparse.ArgumentParser:
    """The flags that go with overrides. Unlike Hydra's own, they may stand anywhere among them."""
    parser = argparse.ArgumentParser("mlbench", add_help=False, allow_abbrev=False)
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="optional: every run is a sweep, with or without it"
    )
    _config_dir(parser)
    parser.add_argument(
        "-c",
        "--cfg",
        nargs="?",
        const="job",
        metavar="|".join(CONFIG_PARTS),
        help="print the config and run nothing: mlbench's (job, the default), Hydra's or both",
    )
    parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg, print this key only")
    parser.add_argument(
        "--version", action="version", version=f"mlbench {__version__}", help="print mlbench's version"
    )
    return parser


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser of `mlbench` itself, and each command's. A command's `handler` is "module:function"."""
    raw: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    top = argparse.ArgumentParser("mlbench", USAGE, ABOUT, OVERRIDES, [sweep_flags()], **raw)
    commands = top.add_subparsers(title="commands", metavar="COMMAND", prog="mlbench")

    def command(name: str, module: str, help: str, **more: Any) -> argparse.ArgumentParser:
        parser = commands.add_parser(
            name, help=help, description=f"{help[0].upper()}{help[1:]}.", **raw, **more
        )
        parser.set_defaults(handler=f"mlbench.cli.{module}:{name}_command")
        return parser

    for name, help in (
        ("run", "run a sweep; the word run may be left out"),
        ("plan", "validate a sweep and list its cases, running nothing"),
    ):
        sweep = command(name, "sweeps", help, parents=[sweep_flags()], epilog=OVERRIDES, allow_abbrev=False)
        sweep.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=WHAT_TO_RUN)

    parser = command("list", "list", "show the experiments, operators, models or backends")
    parser.add_argument(
        "topic", nargs="?", metavar="|".join(TOPICS), help="default: experiments and backends"
    )
    _config_dir(parser)

    parser = command("new", "new", "write conf/experiment/NAME.yaml, an experiment to start from")
    parser.add_argument("name", metavar="NAME", help="letters, digits, _ and -")

    parser = command("doctor", "doctor", "check the backends, the devices and this machine's noise")
    parser.add_argument("backend", nargs="*", metavar="BACKEND", help="the backends to try (default: all)")

    _archive(command("show", "archives", "print an archive's table"))

    parser = command("report", "archives", "write an archive as one offline HTML file")
    _archive_to_file(parser, "report.html in the archive's folder")

    parser = command("export", "archives", "write an archive as CSV, Markdown, Parquet or JSON")
    _archive_to_file(parser, "standard output")
    parser.add_argument(
        "--format",
        choices=["csv", "markdown", "parquet", "github-action-benchmark"],
        help="default: from FILE's suffix, or csv without a FILE",
    )

    parser = command("plot", "plot", "draw an archive's ratios, scaling curve or history as PNG or SVG")
    _archive_to_file(parser, "plot.png in the archive's folder")
    parser.add_argument(
        "--kind", choices=["ratios", "times", "scaling", "history"], help="default: what suits the archive"
    )
    parser.add_argument("--x", metavar="KEY", help="a scaling curve's axis, such as batch_size or threads")
    parser.add_argument("--y", choices=["time", "throughput"], help="what a scaling curve shows")
    parser.add_argument(
        "--only",
        metavar="GLOB",
        action="append",
        default=[],
        help="draw only these benchmarks or experiments",
    )
    parser.add_argument(
        "--where",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="draw only the cases with these values, as in batch_size=1,8",
    )

    usage = "%(prog)s (OLD NEW | ARCHIVE --by KEY) [--metric time,memory,p99] [--threshold 5%%]\n"
    usage += "                       [--strict] [--format FORMAT]"
    parser = command(
        "compare",
        "archives",
        "look for regressions between archives or contenders",
        usage=usage,
        epilog=COMPARE_STATUS,
    )
    parser.add_argument("archive", metavar="OLD", help="the earlier archive, or with --by the only one")
    parser.add_argument("new", metavar="NEW", nargs="?", help="the later archive")
    parser.add_argument(
        "--by",
        metavar="KEY",
        help="compare within one archive: each value of the setting KEY against its first, as in --by rev",
    )
    parser.add_argument(
        "--metric",
        type=_metrics,
        action="extend",
        metavar="NAMES",
        help="what to judge: any of time (the default), memory and p99, joined by commas",
    )
    parser.add_argument("--threshold", type=_share, metavar="PERCENT", help=THRESHOLD)
    parser.add_argument("--strict", action="store_true", help="fail unless a regression is ruled out")
    _format(parser, "markdown", "json")

    parser = command(
        "bisect",
        "bisection",
        "find the release or the commit that changed a time or a result",
        usage="%(prog)s (KEY=VALUE ... | ARCHIVE) [--threshold 5%%] [--format FORMAT]",
        parents=[sweep_flags()],
        epilog=BISECT,
        allow_abbrev=False,
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="as for run, with one range in install= or rev=; or an ARCHIVE",
    )
    parser.add_argument("--threshold", type=_share, metavar="PERCENT", help=THRESHOLD)
    _format(parser, "markdown", "json")

    parser = command(
        "tune",
        "tuning",
        "find the fastest contender that is correct",
        usage="%(prog)s (MODEL | +experiment=NAME) [KEY=VALUE ...] [--budget 5m] [OPTIONS]",
        parents=[sweep_flags()],
        epilog=TUNE,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=WHAT_TO_RUN)
    parser.add_argument(
        "--budget",
        type=_amount(SECONDS | {"": 1}, "90s or 5m"),
        default=300.0,
        metavar="TIME",
        help="how long the whole command may take (default: 5m)",
    )
    parser.add_argument(
        "--goal",
        choices=GOALS,
        default="time",
        help="the least time (the default), or the most items a second, which also searches batch_size",
    )
    parser.add_argument(
        "--max-p99",
        type=_amount(SECONDS, "50ms"),
        metavar="TIME",
        help="the winner's 99th percentile of a call must be within this, as in 50ms",
    )
    parser.add_argument(
        "--max-memory",
        type=_amount(BYTES, "500MB or 2GiB"),
        metavar="SIZE",
        help="the winner's peak memory must be within this, as in 500MB",
    )
    _format(parser, "json")
    # The budget covers the imports that follow.
    parser.set_defaults(started=time.monotonic())

    parser = command("resume", "reruns", "finish a sweep that was interrupted")
    _archive(parser)
    parser.add_argument(
        "--failed", action="store_true", help="also repeat the comparisons in which a case failed"
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="hydra/launcher=NAME; out=DIR, where a packed archive is unpacked",
    )

    parser = command("replay", "reruns", "run an archive's cases again, on the same inputs")
    _archive(parser)
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="hydra/launcher=NAME; out=DIR, for the new archive"
    )

    parser = command("pack", "archives", "zip an archive's folder, to share it")
    parser.add_argument("archive", metavar="ARCHIVE", help="a sweep's folder")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the file to write (default: ARCHIVE.mlbench.zip)"
    )

    parser = command("cache", "cache", "list or clear the environments, packages and exports that were built")
    parser.add_argument(
        "action", nargs="?", default="list", metavar="|".join(CACHE_ACTIONS), help="default: list"
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="only the entries with this name, or with this text in their description",
    )

    command("schema", "config", "print the JSON Schema of experiment files, for editors")

    parser = command(
        "completion", "completion", "print the completion script for a shell", epilog=COMPLETION_SETUP
    )
    parser.add_argument("shell", nargs="?", choices=SHELLS, help="the shell that you use")
    parser.add_argument("--line", help=argparse.SUPPRESS)
    return top, dict(commands.choices)


def flags(parser: argparse.ArgumentParser) -> list[str]:
    return list(dict.fromkeys(re.findall(r"--[\w-]+", parser.format_help())))


def _config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-cd",
        "--config-dir",
        action="append",
        type=Path,
        default=[],
        metavar="FOLDER",
        help="look for experiments and presets here before ./conf",
    )


def _format(parser: argparse.ArgumentParser, *others: str) -> None:
    parser.add_argument("--format", choices=["table", *others], default="table", help="default: table")


def _archive(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("archive", metavar="ARCHIVE", help=ARCHIVE)


def _archive_to_file(parser: argparse.ArgumentParser, default: str) -> None:
    _archive(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help=f"the file to write (default: {default})"
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")


def _parsed(parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text)
    except ConfigError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _metrics(text: str) -> list[str]:
    return _parsed(gate_options.metrics, text)


def _amount(units: Mapping[str, float], example: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(\D*)", text.strip().lower())
        if not (found and found[2] in units and float(found[1])):
            raise argparse.ArgumentTypeError(f"{text!r} is not an amount above 0. Write it as {example}.")
        return float(found[1]) * units[found[2]]

    return parse


def _share(text: str) -> float:
    return _parsed(gate_options.threshold, text)
