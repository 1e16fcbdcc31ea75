"""`mlbench pack ARCHIVE`: one file to hand over."""

import argparse
from pathlib import Path

from mlbench.cli.terminal import console
from mlbench.results.archive import load
from mlbench.results.packing import ENDING, pack


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("mlbench pack", description="Make one file of an archive's folder.")
    parser.add_argument("archive", type=Path)
    parser.add_argument("-o", "--output", type=Path, help=f"the file to write (default: ARCHIVE{ENDING})")
    options = parser.parse_args(argv)
    console().print(str(pack(load(options.archive), options.output)), soft_wrap=True)
    return 0
