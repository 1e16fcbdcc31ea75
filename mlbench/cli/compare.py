"""`mlbench compare`: the regression gate."""

import argparse
import math
import sys

from mlbench.cli import terminal
from mlbench.errors import ConfigError
from mlbench.reporting import verdicts
from mlbench.results import gate
from mlbench.results.archive import load

EXIT_STATUS = """exit status:
  0  no regression was shown
  2  nothing matches, or there are no intervals to judge by
  3  a case is slower, or worked and now fails or is gone
  4  with --strict, a regression cannot be ruled out"""


def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    if (options.new is None) == (options.by is None):
        raise ConfigError("compare takes two archives (OLD NEW), or one archive and --by KEY.")
    if options.by is not None:
        result = gate.within(load(options.archive), options.by, options.threshold, options.strict)
    else:
        result = gate.across(load(options.archive), load(options.new), options.threshold, options.strict)

    if options.format == "table":
        verdicts.show(result, terminal.console())
    else:
        render = verdicts.as_json if options.format == "json" else verdicts.as_markdown
        sys.stdout.flush()
        sys.stdout.buffer.write(render(result).encode())
    return result.outcome.value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mlbench compare",
        usage="%(prog)s (OLD NEW | ARCHIVE --by KEY) [--threshold 5%%] [--strict] [--format FORMAT]",
        description="Judge whether any case became slower or stopped working.",
        epilog=EXIT_STATUS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("archive", metavar="OLD", help="the earlier archive, or with --by the only one")
    parser.add_argument("new", metavar="NEW", nargs="?", help="the later archive")
    parser.add_argument(
        "--by", metavar="KEY", help="judge contenders that differ only in KEY against its first value"
    )
    parser.add_argument(
        "--threshold",
        type=_share,
        default=gate.DEFAULT_THRESHOLD,
        help="the smallest change that matters (default: 5%%)",
    )
    parser.add_argument("--strict", action="store_true", help="fail unless a regression is ruled out")
    parser.add_argument("--format", choices=["table", "markdown", "json"], default="table")
    return parser


def _share(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    # A bare 5 would be 500%, which switches the gate off.
    if not 0 <= share < (math.inf if text.endswith("%") else 1):
        raise argparse.ArgumentTypeError(f"{text!r} is not a threshold. Write it as 5% or 0.05.")
    return share
