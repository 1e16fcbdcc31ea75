"""Building the package of a commit that has one."""

import os
import re
import shutil
import tomllib
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from mlbench.core import builds, scratch
from mlbench.core.origins import Commit
from mlbench.versions import git, uv
from mlbench.worker import Unavailable

INSTALLED = "site-packages"
BUILD_VARIABLES = re.compile(
    r"CC|CXX|FC|DEBUG|CUDA_HOME|\w*FLAGS|\w*ARCH_LIST"
    r"|(CMAKE|SKBUILD|MESON|CARGO|USE|BUILD_WITH)_\w+|UV_NO_BUILD_ISOLATION"
)


def find(root: Path, home: Path) -> Path | None:
    """The nearest folder from `home` upwards that declares how it is built, relative to `root`."""
    for folder in (home, *home.parents):
        if folder.is_relative_to(root) and _declares_a_build(folder):
            return folder.relative_to(root)
    return None


def by_package(root: Path) -> dict[str, Path]:
    """The project of each top-level package, in a repository that may have several."""
    files = list(map(Path, git.paths(root, "ls-files", "--recurse-submodules")))
    declared = {file.parent for file in files if file.name in ("setup.py", "pyproject.toml")}
    projects = {folder for folder in declared if _declares_a_build(root / folder)}
    found: dict[str, Path] = {}
    for package in sorted(
        (file.parent for file in files if file.name == "__init__.py"), key=lambda p: len(p.parts)
    ):
        project = package.parent.parent if package.parent.name == "src" else package.parent
        if project in projects:
            found.setdefault(package.name, project)
    return found


def _declares_a_build(folder: Path) -> bool:
    """A pyproject.toml may only configure tools, or list what some scripts depend on."""
    if (folder / "setup.py").is_file():
        return True
    try:
        tables = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))
    except OSError:
        return False
    except ValueError:
        # The build says what is wrong with it.
        return True
    return "build-system" in tables or ("project" in tables and (folder / "src").is_dir())


def build(
    commit: Commit,
    repository: Path,
    projects: Sequence[Path],
    python: str | None,
    log: Path,
    starting: Callable[[], None],
) -> Path:
    """The folder that holds its modules, without their dependencies. Raises Unavailable."""

    def make(folder: Path) -> dict[str, Any]:
        starting()
        # A build leaves files beside its sources, so it gets a copy of its own.
        with scratch.folder() as temporary:
            git.check_out(repository, commit.hash, temporary)
            if commit.changes:
                _add_changes(commit, repository, temporary)
            target = (
                "--no-deps",
                "--target",
                str(folder / INSTALLED),
                "--link-mode=copy",
                "--compile-bytecode",
            )
            try:
                uv.run(
                    "pip",
                    "install",
                    *target,
                    *(os.path.join(temporary, each) for each in projects),
                    python=python,
                    log=log,
                )
            except Unavailable as failure:
                advice = "If its files run as they are, add rev_build=false"
                if "No module named" in str(failure) and "UV_NO_BUILD_ISOLATION" not in os.environ:
                    advice = "To build it with the packages that are installed, set UV_NO_BUILD_ISOLATION=1"
                raise Unavailable(f"its package does not build: {failure}. {advice}") from failure
        return {
            "method": f"rev={commit.hash[:12]}{' with changes' if commit.changes else ''} of {repository}"
        }

    recipe = ["package", commit.hash, commit.changes, list(map(str, projects)), *_tools(python)]
    return builds.cached_folder(recipe, make).folder / INSTALLED


def _tools(python: str | None) -> list[object]:
    """What a build depends on besides its sources."""
    variables = {name: text for name, text in os.environ.items() if BUILD_VARIABLES.fullmatch(name)}
    beside = uv.run("pip", "freeze", python=python) if "UV_NO_BUILD_ISOLATION" in variables else None
    return [builds.interpreter(python), variables, beside]


def _add_changes(commit: Commit, repository: Path, copy: Path) -> None:
    changed = git.changed(repository)
    if git.digest(repository, changed) != commit.changes:
        raise Unavailable(
            "the working tree has changed since this sweep was planned, so it cannot be built. "
            "Run a new sweep"
        )
    for name in changed:
        ours, theirs = copy / name, repository / name
        if not ours.is_dir():
            ours.unlink(missing_ok=True)
        if theirs.is_dir():
            shutil.copytree(theirs, ours, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
        elif theirs.exists():
            ours.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(theirs, ours)


def modules(folder: Path) -> tuple[str, ...]:
    """The top-level names that can be imported from it."""
    names = (path.name if path.is_dir() else path.name.partition(".")[0] for path in folder.iterdir())
    return tuple(sorted({name for name in names if name.isidentifier()} - {"bin", "__pycache__"}))


def distributions(folder: Path) -> set[str]:
    return {canonicalize_name(each.name) for each in metadata.distributions(path=[str(folder)])}
