"""Building the virtual environment of a value of `install`."""

import itertools
import os
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from mlbench.core import builds, scratch
from mlbench.core.origins import Environment
from mlbench.versions import uv
from mlbench.versions.requirements import UNRELATED, package
from mlbench.worker import Unavailable


class Built(NamedTuple):
    python: str
    # Each one's version, by name.
    packages: dict[str, str]


def is_cached(environment: Environment, python: str | None) -> bool:
    return builds.has(_recipe(environment, python))


def downloads(environments: Iterable[tuple[Environment, str | None]]) -> dict[str, int]:
    """The bytes of each file that they take from a remote index, by package and version. 0 is unknown."""
    found = {}
    for environment, python in environments:
        with suppress(Unavailable):
            for each in uv.described(environment.pins or (), python=python):
                files = each.get("wheels") or [each.get("sdist") or each.get("archive") or {}]
                if not any("path" in file or file.get("url", "file:").startswith("file:") for file in files):
                    found[f"{each['name']} {each.get('version', '')}"] = max(f.get("size", 0) for f in files)
    return found


def build(environment: Environment, python: str | None, name: str, log: Path) -> Built:
    """From the cache if it is there. Raises Unavailable."""
    try:
        pins = environment.pins or uv.resolve(environment.requirements, *environment.files, python=python)
        environment = environment.model_copy(update={"pins": tuple(pins)})
        if unrelated := [pin for pin in pins if package(pin) in UNRELATED and "==" in pin]:
            raise Unavailable(
                f"it asks for {unrelated[0]}, and the package of that name on PyPI is unrelated. "
                "Take it out of the requirements"
            )

        # What is built from the user's own folder or file may have changed under the same name.
        local = [pin for pin in pins if "file:" in pin or not ("==" in pin or "://" in pin)]

        def make(folder: Path) -> dict[str, Any]:
            uv.run("venv", "--no-project", "--allow-existing", str(folder), python=python, log=log)
            _install([pin for pin in pins if pin not in local], environment, folder, log)
            return {"method": f"install={name}"}

        folder = builds.cached_folder(_recipe(environment, python), make).folder
        if local:
            _install(local, environment, folder, log, "--reinstall")
        _refuse_overwritten(folder, environment.named)
    except Unavailable as failure:
        raise Unavailable(f"{name} cannot be installed: {failure}") from failure
    return Built(_python(folder), {name: each.version for name, each in _distributions(folder).items()})


def optional_modules(python: str, named: Collection[str]) -> set[str] | None:
    """The top-level modules of the named packages. None if another package there needs one of them."""
    found = _distributions(Path(python).parents[1])
    needed = (line for each in found.values() for line in each.requires or () if "extra" not in line)
    if not set(named).isdisjoint(map(package, needed)):
        return None
    files = (file for name in found.keys() & named for file in found[name].files or ())
    return {file.parts[0].partition(".")[0] for file in files}


def _recipe(environment: Environment, python: str | None) -> object:
    return ["environment", builds.interpreter(python), environment.pins]


def _python(folder: Path) -> str:
    scripts = sysconfig.get_path("scripts", "venv", {"base": str(folder)})
    return os.path.join(scripts, "python.exe" if sys.platform == "win32" else "python")


def _install(pins: Iterable[str], environment: Environment, folder: Path, log: Path, *arguments: str) -> None:
    python = _python(folder)
    with scratch.folder() as temporary:
        lines = [*_index_options(environment, python), *pins]
        listed = uv.listing(temporary / "pins.txt", lines)
        uv.run("pip", "install", "--no-deps", "-r", listed, *arguments, python=python, log=log)


def _index_options(environment: Environment, python: str) -> Iterator[str]:
    """A requirements file may name an index. The plan does not keep that, since it may hold a password."""
    for file in filter(os.path.isfile, environment.files):
        for line in uv.resolve([], file, "--no-deps", "--emit-index-url", "--emit-find-links", python=python):
            if line.startswith("--"):
                option, _, place = line.partition(" ")
                folders = (Path(base, place) for base in (os.path.dirname(file), os.getcwd()))
                yield f"{option} {next((each.as_uri() for each in folders if each.exists()), place)}"


def _distributions(folder: Path) -> dict[str, metadata.Distribution]:
    place = next(each for pattern in ("lib/*/", "Lib/") for each in folder.glob(f"{pattern}site-packages"))
    found = {canonicalize_name(each.name): each for each in metadata.distributions(path=[str(place)])}
    return dict(sorted(found.items()))


def _refuse_overwritten(folder: Path, named: Iterable[str]) -> None:
    """As with tf-nightly beside tensorflow, there would be no telling which of them runs."""
    roots = {
        name: {
            str(file.parent) for file in each.files or () if file.parts[1:] == ("__init__.py",) and file.size
        }
        for name, each in _distributions(folder).items()
    }
    for name, other in itertools.product(roots.keys() & named, roots):
        if name != other and (both := roots[name] & roots[other]):
            raise Unavailable(
                f"{name} and {other} both install the module {min(both)}, so one would overwrite the other. "
                "Install only one of them"
            )
