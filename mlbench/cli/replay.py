"""`mlbench replay ARCHIVE`: run an archive's cases again, into a new one."""

import argparse
from pathlib import Path

from mlbench.cli.progress import run_and_show
from mlbench.cli.rerun import announce_code, listing, where
from mlbench.results.archive import load
from mlbench.running import again


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "mlbench replay", description="Run the same cases on the same inputs, from the archive alone."
    )
    parser.add_argument("archive", type=Path)
    parser.add_argument("overrides", nargs="*", help="out=DIR, for the new archive; a launcher")
    options = parser.parse_intermixed_args(argv)
    out, launcher = where(options.overrides)
    source = load(options.archive)
    rerun = again.replay(source, out, ["mlbench", "replay", *argv])
    listing("This environment differs from the archive's", rerun.differences, "The environment is the same.")
    announce_code(rerun.code)
    status = run_and_show(rerun.assignment, launcher)
    changed = again.other_inputs(source, load(rerun.assignment.archive))
    listing("These benchmarks did not get the inputs that they had", changed)
    return status or int(bool(changed))
