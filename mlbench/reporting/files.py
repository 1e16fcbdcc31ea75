"""Writing a report, a plot or an export without harming what is already there."""

import os
from pathlib import Path

from mlbench.errors import ConfigError, MlbenchError
from mlbench.results import archive

# What a user may keep at the top of an archive's folder. Anything else there is the archive's own.
OUTPUT_SUFFIXES = (".html", ".htm", ".csv", ".md", ".parquet", ".png", ".svg")


def check(target: Path, source: Path, overwrite: bool) -> None:
    """Refuse to write `target` if that would change the archive `source`, or replace a file unasked."""
    real, home = target.resolve(), source.resolve()
    reserved = real.parent == home and real.name in (archive.MANIFEST, archive.RESULTS, archive.PLAN)
    beside_records = real.parent == home and real.suffix.lower() in OUTPUT_SUFFIXES
    if reserved or (real.is_relative_to(home) and real.is_file() and not beside_records):
        raise ConfigError(f"{target} is part of the archive. Choose another file with --output.")
    if real.exists() and not real.is_file():
        raise ConfigError(f"{target} is not a regular file. Give --output a file's name.")
    if real.exists() and not overwrite:
        raise ConfigError(f"{target} exists. Choose another file with --output, or replace it with --force.")


def write(target: Path, content: bytes) -> None:
    """All of it or nothing, so that a full disk does not cost the file that was there."""
    real = target.resolve()
    partial = real.with_name(f".mlbench-{os.getpid()}.partial")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(real)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise MlbenchError(
            f"{target} cannot be written ({error.strerror}). Choose another file with --output."
        ) from error
