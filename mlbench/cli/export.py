"""`mlbench export`: an archive's records for other tools."""

import argparse
import sys
from pathlib import Path

from mlbench.errors import ConfigError
from mlbench.reporting import exports, files, findings
from mlbench.reporting.text import plain
from mlbench.results.archive import load


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="mlbench export", description="Write an archive's results as a table."
    )
    parser.add_argument("archive", help="a sweep's folder, or the file that `mlbench pack` made of it")
    parser.add_argument("--format", choices=exports.FORMATS, help="default: from the file's suffix, else csv")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    options = parser.parse_args(argv)
    target = options.output

    form = options.format or (exports.SUFFIXES.get(target.suffix.lower()) if target else "csv")
    if form is None:
        raise ConfigError(f"{target}: end the name in {', '.join(exports.SUFFIXES)}, or give --format.")
    if form == "parquet" and target is None:
        raise ConfigError("Parquet is not text. Name a file for it, as in --output results.parquet.")
    archive = load(options.archive)
    for problem in findings.problems(archive):
        print(f"Incomplete: {problem}", file=sys.stderr)
    if target is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(exports.FORMATS[form](archive))
    else:
        files.check(target, archive.path, options.force)
        files.write(target, exports.FORMATS[form](archive))
        print(f"Wrote {plain(target)}")
    return 0
