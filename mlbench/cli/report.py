"""`mlbench report`: an archive as one HTML file."""

import argparse
from pathlib import Path

from mlbench.reporting import files, page
from mlbench.reporting.text import plain
from mlbench.results.archive import load


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="mlbench report", description="Write an archive's results as one HTML file that works offline."
    )
    parser.add_argument("archive", help="a sweep's folder, or the file that `mlbench pack` made of it")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: report.html in the archive's folder"
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    options = parser.parse_args(argv)

    archive = load(options.archive)
    source = archive.path
    target = options.output or (source / "report.html" if source.is_dir() else source.with_suffix(".html"))
    files.check(target, source, options.force or page.is_report_of(target, archive))
    files.write(target, page.render(archive).encode())
    print(f"Wrote {plain(target)}")
    return 0
