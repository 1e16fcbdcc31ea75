"""`mlbench show`: an archive's table."""

import argparse

from mlbench.cli import terminal
from mlbench.reporting.console import show
from mlbench.results.archive import load


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="mlbench show", description="Print an archive's results.")
    parser.add_argument("archive", help="a sweep's folder, or the file that `mlbench pack` made of it")
    show(load(parser.parse_args(argv).archive), terminal.console())
    return 0
