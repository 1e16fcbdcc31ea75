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
USAGE = """%(prog)s +experiment=NAME [KEY=VALUE,VALUE ...]    run a sweep
       %(prog)s MODEL [KEY=VALUE,VALUE ...]               FILE.onnx, FILE.keras,
                                                         hub:NAME or llm:NAME
       %(prog)s A.py:F A.py:G inputs.x=256x256            functions
       %(prog)s COMMAND [--help] ..."""
ABOUT = """Benchmark machine-learning frameworks against each other, with checked outputs.

example: mlbench +experiment=conv_sweep backend=tf,jax -m"""
OVERRIDES = """overrides, in Hydra's syntax (--cfg prints every setting):
  backend=tf,jax   contenders; so are compile, dtype, device, threads, layout,
                   python, install, rev, tag and variant. The first value is
                   the baseline
  mode=infer,grad  workloads; so are batch_size, args.NAME and your own names
  only='conv*'     pick benchmarks; max_flops=1e10 leaves out the large ones
  measure=quick    how long to time
  out=FOLDER       where the archive goes"""
COMPARE_STATUS = """exit status:
  0  no regression was shown
  2  nothing matches, or there are no intervals, memory figures or p99 to judge by
  3  a case is slower or larger, or worked and now fails or is gone
  4  with --strict, a regression cannot be ruled out"""
BISECT = """examples:
  mlbench bisect +experiment=mine install=numpy@2.0..2.4
  mlbench bisect +experiment=mine rev=v1.0..HEAD
  mlbench bisect ARCHIVE --format markdown    finish one, or print it again

exit status:
  0  no slowdown was found
  1  nothing could be compared
  3  a step made it slower, or made its result wrong or different"""
TUNE = """examples:
  mlbench tune hub:sentence-transformers/all-MiniLM-L6-v2 --budget 4m
  mlbench tune model.onnx --goal throughput batch_size=1,8,32 --max-p99 50ms
  mlbench tune +experiment=mine backend=torch,jax threads=1,2,4

It searches the settings that you give several values. If there are none, it
searches runtime, compiler, threads, layout, precision and quantisation, except
those that you give one value.

exit status:
  0  every workload has a winner
  1  one has none: the budget was too small, or nothing was right and in limits"""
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
        "-m", "--multirun", action="store_true", help="accepted for Hydra's sake: every run is a sweep"
    )
    _config_dir(parser)
    parser.add_argument(
        "-c", "--cfg", nargs="?", const="job", help="print the job, hydra or all config, and stop"
    )
    parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg, print this key only")
    parser.add_argument("--version", action="version", version=f"mlbench {__version__}")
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
        ("run", "run a sweep, as overrides without a command do"),
        ("plan", "validate a sweep and list its cases, running nothing"),
    ):
        sweep = command(name, "sweeps", help, parents=[sweep_flags()], epilog=OVERRIDES, allow_abbrev=False)
        sweep.add_argument("overrides", nargs="*", metavar="KEY=VALUE")

    parser = command("list", "list", "show the experiments, operators, models or backends")
    parser.add_argument("topic", nargs="?", metavar="|".join(TOPICS))
    _config_dir(parser)

    parser = command("new", "new", "write conf/experiment/NAME.yaml, an experiment to start from")
    parser.add_argument("name", metavar="NAME")

    parser = command("doctor", "doctor", "check the backends, the devices and this machine's noise")
    parser.add_argument("backend", nargs="*", help="the backends to try (default: all)")

    command("show", "archives", "print an archive's table").add_argument("archive", help=ARCHIVE)

    parser = command("report", "archives", "write an archive as one offline HTML file")
    _archive_to_file(parser, "report.html in the archive's folder")

    parser = command("export", "archives", "write an archive as CSV, Markdown, Parquet or JSON")
    _archive_to_file(parser, "standard output")
    parser.add_argument(
        "--format",
        choices=["csv", "markdown", "parquet", "github-action-benchmark"],
        help="default: from the file's suffix, else csv",
    )

    parser = command("plot", "plot", "draw an archive's ratios, scaling curve or history as PNG or SVG")
    _archive_to_file(parser, "plot.png in the archive's folder")
    parser.add_argument(
        "--kind", choices=["ratios", "times", "scaling", "history"], help="default: what suits the archive"
    )
    parser.add_argument("--x", metavar="KEY", help="a scaling curve's axis, such as batch_size or threads")
    parser.add_argument("--y", choices=["time", "throughput"], help="what a scaling curve shows")
    parser.add_argument(
        "--only", metavar="GLOB", action="append", default=[], help="pick benchmarks or experiments"
    )
    parser.add_argument(
        "--where", metavar="KEY=VALUE", action="append", default=[], help="pick by an axis: batch_size=1,8"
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
        "--by", metavar="KEY", help="judge contenders that differ only in KEY against its first value"
    )
    parser.add_argument(
        "--metric",
        type=_metrics,
        action="extend",
        help="what is gated: any of time (the default), memory and p99",
    )
    parser.add_argument("--threshold", type=_share, help="the smallest change that matters (default: 5%%)")
    parser.add_argument("--strict", action="store_true", help="fail unless a regression is ruled out")
    parser.add_argument("--format", choices=["table", "markdown", "json"], default="table")

    parser = command(
        "bisect",
        "bisection",
        "find the release or the commit that changed a time or a result",
        usage="%(prog)s (KEY=VALUE ... | ARCHIVE) [--threshold 5%%] [--format FORMAT]",
        parents=[sweep_flags()],
        epilog=BISECT,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="a sweep with one range")
    parser.add_argument("--threshold", type=_share, help="the smallest change that matters (default: 5%%)")
    parser.add_argument("--format", choices=["table", "markdown", "json"], default="table")

    parser = command(
        "tune",
        "tuning",
        "find the fastest contender that is correct",
        usage="%(prog)s (MODEL | +experiment=NAME) [KEY=VALUE ...] [--budget 5m] [OPTIONS]",
        parents=[sweep_flags()],
        epilog=TUNE,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for a sweep")
    parser.add_argument(
        "--budget",
        type=_amount(SECONDS | {"": 1}, "90s or 5m"),
        default=300.0,
        metavar="TIME",
        help="for the whole command (default: 5m)",
    )
    parser.add_argument(
        "--goal", choices=GOALS, default="time", help="throughput also searches batch_size (default: time)"
    )
    parser.add_argument(
        "--max-p99", type=_amount(SECONDS, "50ms"), metavar="TIME", help="a limit on the p99 of a call"
    )
    parser.add_argument(
        "--max-memory", type=_amount(BYTES, "500MB or 2GiB"), metavar="SIZE", help="a limit on peak memory"
    )
    parser.add_argument("--format", choices=["table", "json"], default="table")
    # The budget covers the imports that follow.
    parser.set_defaults(started=time.monotonic())

    parser = command("resume", "reruns", "run the comparisons that an archive lacks")
    parser.add_argument("archive", help=ARCHIVE)
    parser.add_argument("--failed", action="store_true", help="also run again those in which a case failed")
    parser.add_argument("overrides", nargs="*", help="a launcher; out=DIR, to unpack a packed archive into")

    parser = command("replay", "reruns", "run an archive's cases again, on the same inputs")
    parser.add_argument("archive", help=ARCHIVE)
    parser.add_argument("overrides", nargs="*", help="out=DIR, for the new archive; a launcher")

    parser = command("pack", "archives", "make one file of an archive's folder")
    parser.add_argument("archive")
    parser.add_argument("-o", "--output", type=Path, help="the file to write (default: ARCHIVE.mlbench.zip)")

    parser = command("cache", "cache", "list or clear the environments, packages and exports that were built")
    parser.add_argument("action", nargs="?", default="list", metavar="|".join(CACHE_ACTIONS))
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a name in the list, or words that describe it"
    )

    command("schema", "config", "print the JSON Schema of experiment files, for editors")

    parser = command(
        "completion", "completion", "print the completion script for a shell", epilog=COMPLETION_SETUP
    )
    parser.add_argument("shell", nargs="?", choices=SHELLS)
    parser.add_argument("--line", help=argparse.SUPPRESS)
    return top, dict(commands.choices)


def flags(parser: argparse.ArgumentParser) -> list[str]:
    return list(dict.fromkeys(re.findall(r"--[\w-]+", parser.format_help())))


def _config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-cd", "--config-dir", action="append", type=Path, default=[], help="search it before ./conf"
    )


def _archive_to_file(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("archive", help=ARCHIVE)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=f"default: {default}")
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
