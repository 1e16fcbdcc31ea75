"""`mlbench show`: an archive's table."""

import argparse
import gc

from mlbench.cli import terminal
from mlbench.reporting.console import show
from mlbench.results.archive import load


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="mlbench show", description="Print an archive's results.")
    parser.add_argument("archive", help="a sweep's folder, or the file that `mlbench pack` made of it")
    options = parser.parse_args(argv)
    # Records hold no cycles, and looking for some takes a fifth of the time on a large archive.
    gc.disable()
    try:
        show(load(options.archive), terminal.console())
    finally:
        gc.enable()
    return 0
