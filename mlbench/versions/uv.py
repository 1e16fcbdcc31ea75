"""Running uv, with the package indexes that pip is set up to use."""

import ast
import functools
import os
import re
import subprocess
import sys
import textwrap
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from mlbench.core import builds, scratch
from mlbench.worker import Unavailable

# pip's settings, and the variables that mean the same to uv. A command line would show their passwords.
SINGLE = {
    "index-url": "UV_INDEX_URL",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "keyring-provider": "UV_KEYRING_PROVIDER",
}
LISTS = {
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
}
# The sections of pip's configuration that `pip install` reads. The later wins.
SECTIONS = ("global", "install", ":env:")
NO_SOLUTION = "No solution found when resolving dependencies"
MOST_ERRORS, LONGEST_REASON = 3, 700


class NoSolution(Unavailable):
    """The index answered, and has nothing that meets the requirements."""


def run(*arguments: str, python: str | None, log: Path | None = None) -> str:
    """What uv printed. `python=None` is this interpreter. Raises Unavailable."""
    command = [find_uv_bin(), *arguments, "--python", python or sys.executable, "--no-python-downloads"]
    pips = _pip_settings(tuple(os.environ.items()))
    if pips.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        command.append("--no-index")
    done = subprocess.run(
        [*command, "--quiet", "--color=never"],
        env={"UV_CACHE_DIR": str(builds.downloads_folder()), **_variables(pips), **os.environ},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        if log:
            with open(log, "a", encoding="utf-8") as file:
                file.write(done.stderr)
        raise (NoSolution if NO_SOLUTION in done.stderr else Unavailable)(_reason(done.stderr))
    return done.stdout


def _reason(printed: str) -> str:
    """In one line. Of a build's own output only the last errors are kept, and the case's log has the rest."""
    own, *output = re.split(r"\[std(?:out|err)\]", printed.partition("hint:")[0], maxsplit=1)
    errors = [line for line in "".join(output).splitlines() if re.search(r"(?i)error:", line)]
    text = " ".join("; ".join([own.strip(), *map(str.strip, errors[-MOST_ERRORS:])]).split())
    text = text.removeprefix("error: ").removeprefix(f"{NO_SOLUTION} cause: ").replace(" cause: ", ": ")
    return textwrap.shorten(text, LONGEST_REASON, placeholder=" ...").rstrip(".")


def resolve(
    requirements: Iterable[str], *arguments: str, python: str | None, preferred: Iterable[str] = ()
) -> list[str]:
    """One pin for each package. It keeps the `preferred` pins where it can."""
    with scratch.folder() as temporary:
        wanted = listing(temporary / "requirements.txt", requirements)
        output = listing(temporary / "pins.txt", preferred)
        plain = ("--no-header", "--no-annotate", "--no-sources", "--output-file", output)
        run("pip", "compile", wanted, *arguments, *plain, python=python)
        return Path(output).read_text(encoding="utf-8").splitlines()


def described(requirements: Iterable[str], *files: str, python: str | None) -> list[dict[str, Any]]:
    """Just these packages, as in a pylock.toml: with their names, and the places and sizes of their files."""
    with scratch.folder() as temporary:
        wanted = listing(temporary / "requirements.txt", requirements)
        lock = run("pip", "compile", wanted, *files, "--no-deps", "--format=pylock.toml", python=python)
    return tomllib.loads(lock).get("packages", [])


def listing(path: Path, lines: Iterable[str]) -> str:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return str(path)


def _variables(pips: dict[str, str]) -> dict[str, str]:
    found = {name: pips[key] for key, name in SINGLE.items() if key in pips}
    found |= {name: joint.join(pips[key].split()) for key, (name, joint) in LISTS.items() if key in pips}
    if "extra-index-url" in pips:
        # As pip does. Otherwise the first index that has any release of a package hides all the others.
        found["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    if found.get("UV_KEYRING_PROVIDER") != "subprocess":
        found.pop("UV_KEYRING_PROVIDER", None)
    return found


@functools.cache
def _pip_settings(environment: tuple[tuple[str, str], ...]) -> dict[str, str]:
    done = subprocess.run(
        [sys.executable, "-P", "-m", "pip", "config", "list"],
        env=dict(environment) | {"PYTHONIOENCODING": "utf-8", "PIP_QUIET": "0", "PIP_VERBOSE": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        problem = " ".join((done.stderr or done.stdout).split())
        raise Unavailable(
            f"pip's settings cannot be read, so its package index is not known: {problem}. "
            "See `pip config list`"
        )
    values = dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    found = {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in SECTIONS
        for key, value in values.items()
        if key.startswith(f"{section}.")
    }
    return {key: value for key, value in found.items() if value}
