"""`mlbench resume ARCHIVE`: finish a sweep."""

import argparse
from pathlib import Path

from mlbench.cli.progress import run_and_show
from mlbench.cli.rerun import announce_code, where
from mlbench.cli.terminal import console
from mlbench.results.archive import load
from mlbench.running import again


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "mlbench resume", description="Run the comparisons that an archive lacks."
    )
    parser.add_argument("archive", type=Path)
    parser.add_argument("--failed", action="store_true", help="also run again those in which a case failed")
    parser.add_argument("overrides", nargs="*", help="a launcher; out=DIR, to unpack a packed archive into")
    options = parser.parse_intermixed_args(argv)
    out, launcher = where(options.overrides)
    rerun = again.resume(again.unpacked(load(options.archive), out), options.failed)
    console(stderr=True).print(f"Comparisons to run: {len(rerun.assignment.comparisons)}")
    announce_code(rerun.code)
    return run_and_show(rerun.assignment, launcher)
