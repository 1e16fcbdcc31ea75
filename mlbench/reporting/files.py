"""Writing a report, a plot or an export without harming what is already there."""

from pathlib import Path

from mlbench.errors import ConfigError, MlbenchError
from mlbench.results import archive, writing

# What a user may keep at the top of an archive's folder. Anything else there is the archive's own.
OUTPUT_SUFFIXES = (".html", ".htm", ".csv", ".md", ".parquet", ".png", ".svg")
# The command that writes a file with each suffix.
WRITERS = {
    **dict.fromkeys((".png", ".svg"), "plot"),
    **dict.fromkeys((".csv", ".md", ".parquet", ".json"), "export"),
}
# Formats that no command writes.
PICTURES = (".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".eps")
TABLES = (".tsv", ".xls", ".xlsx", ".markdown", ".jsonl", ".tex")
PACKED = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z")
OTHERS = (".txt", ".log", ".rst", ".xml", ".yaml", ".yml", ".toml", ".py", ".ipynb", ".doc", ".docx", ".pptx")


def check_page(target: Path) -> None:
    """Refuse to write HTML into a file whose name promises another format."""
    suffix = target.suffix.lower()
    if suffix in WRITERS:
        advice = f"For a {suffix} file, run `mlbench {WRITERS[suffix]}` with the same arguments."
    elif suffix in PICTURES:
        advice = "For a picture, `mlbench plot` writes .png and .svg files."
    elif suffix in TABLES:
        advice = "For a table, `mlbench export` writes .csv, .md and .parquet files."
    elif suffix in PACKED:
        advice = "To put the whole archive in one zip file, run `mlbench pack`."
    elif suffix in OTHERS:
        advice = "For text, `mlbench export` writes .md and .csv files."
    else:
        return
    raise ConfigError(f"{target}: `mlbench report` writes a web page, so end the name in .html. {advice}")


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
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with writing.whole(real) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise MlbenchError(
            f"{target} cannot be written ({error.strerror}). Choose another file with --output."
        ) from error
