"""An archive as one zip file, and back."""

import os
import shutil
import stat
import zipfile
from pathlib import Path, PurePosixPath

from mlbench.errors import ArchiveError, ConfigError
from mlbench.results import archive, writing

ENDING = ".mlbench.zip"


def pack(source: archive.Archive, target: Path | None = None) -> Path:
    """Write the file, by default beside the folder. An existing file is never replaced."""
    folder = source.path.resolve()
    if not folder.is_dir():
        raise ConfigError(f"{source.path} is packed already, so nothing need be done")
    target = target or source.path.absolute().with_name(folder.name + ENDING)
    _refuse_existing(target)
    # Symlinks are skipped: they could point to any local file, and the zip is meant for sharing.
    files = [path for path in sorted(folder.rglob("*")) if path.is_file() and not path.is_symlink()]
    try:
        writing.remove_partial(target.parent)
        with writing.whole(target) as partial:
            with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
                for path in files:
                    if _belongs(name := path.relative_to(folder)):
                        packed.write(path, name.as_posix())
            # Packing can take minutes.
            _refuse_existing(target)
    except OSError as error:
        raise ConfigError(f"cannot write {target}: {error.strerror}. Name another file with -o.") from error
    return target


def _refuse_existing(target: Path) -> None:
    if os.path.lexists(target):
        raise ConfigError(f"{target} exists already. Name another file with -o.")


def _belongs(name: Path) -> bool:
    is_left_over = name.match(writing.PARTIAL)
    return not (is_left_over or {writing.LOCK, writing.BUSY, "__pycache__"} & set(name.parts))


def unpack(file: Path, folder: Path) -> archive.Archive:
    """Unpack into a new or empty folder. Nothing is written unless every member would land inside it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(
            f"{folder} already holds something, and is never overwritten. Give another out=DIR."
        )
    with writing.errors(folder, ConfigError), zipfile.ZipFile(file) as packed:
        for member in packed.infolist():
            name = PurePosixPath(member.filename.replace("\\", "/"))
            escapes = name.is_absolute() or ".." in name.parts or os.path.splitdrive(member.filename)[0]
            if escapes or stat.S_ISLNK(member.external_attr >> 16):
                raise ArchiveError(
                    f"{file} was not unpacked: it holds {member.filename!r}, which leads outside its folder"
                )
        folder.mkdir(parents=True, exist_ok=True)
        size, free = sum(member.file_size for member in packed.infolist()), shutil.disk_usage(folder).free
        if size > free:
            raise ArchiveError(
                f"{file} unpacks to {size:,} bytes, and {folder} has {free:,} free. Make room, "
                "or give another out=DIR."
            )
        try:
            # The manifest comes last, as in a new archive, so a folder that has one is complete.
            packed.extractall(folder, sorted(packed.namelist(), key=archive.MANIFEST.__eq__))
        except archive.UNREADABLE as error:
            if isinstance(error, OSError):
                raise
            raise ArchiveError(f"{file} is damaged ({error}). Copy or pack it again.") from error
    return archive.load(folder)
