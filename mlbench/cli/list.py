"""`mlbench list`: what there is."""

import argparse
import importlib.metadata
import re
import shlex
import sys

from mlbench.cli.arguments import TOPICS
from mlbench.cli.terminal import columns
from mlbench.config.library import Library, is_shipped
from mlbench.core import backends
from mlbench.errors import ConfigError, unknown


def list_command(given: argparse.Namespace) -> int:
    library = Library(given.config_dir)
    tables = {
        "experiments": lambda: _experiments(library),
        "ops": _ops,
        "models": _models,
        "backends": _backends,
    }
    if given.topic is None:
        print(
            _experiments(library), _backends(), "See also: mlbench list ops, mlbench list models", sep="\n\n"
        )
    elif given.topic in tables:
        print(tables[given.topic]())
    else:
        raise ConfigError(f"list: {unknown('topic', given.topic, TOPICS)}")
    return 0


def _experiments(library: Library) -> str:
    rows = [("experiment", "description")]
    for name in library.options("experiment"):
        try:
            path = library.find(f"experiment/{name}")
            assert path, "the name came from a file"
            description = " ".join(str(library.read(path).data.get("description") or "").split())
            rows.append((name, description if is_shipped(path) else f"{description} (yours)".lstrip()))
        except ConfigError as error:
            # One broken file should not hide the others.
            rows.append((name, f"cannot be read: {error}"))
    return columns(rows)


def _ops() -> str:
    from mlbench.graphs.operators import OPERATORS

    plugins = [backends.backend(name) for name in backends.registered()]
    rows = [("backends", "operator")]
    for name, operator in sorted(OPERATORS.items()):
        having = [each.name for each in plugins if each.operators is None or name in each.operators]
        lacking = [each.name for each in plugins if each.name not in having]
        if len(lacking) < len(having):
            where = f"all but {', '.join(lacking)}" if lacking else "all"
        else:
            where = ", ".join(having) or "none"
        rows.append((where, operator.signature))
    return f"{columns(rows)}\n\nall: {', '.join(backends.registered())}"


def _models() -> str:
    from mlbench.graphs.models import MODELS

    return "\n".join(f"{model.signature}\n    {model.summary}" for model in MODELS.values())


def _backends() -> str:
    rows = [("backend", "compile", "modes", "devices", "version")]
    for name in backends.registered():
        try:
            backend = backends.backend(name)
        except ConfigError as error:
            rows.append((name, "", "", "", str(error)))
            continue
        offers = (backend.compile, backend.modes, backend.devices)
        compiles, modes, devices = (",".join(values) for values in offers)
        rows.append((name, compiles, modes, devices, _state(name)))
    return columns(rows)


def _state(name: str) -> str:
    backend = backends.backend(name)
    if not backends.installed(name):
        return backend.missing(shlex.quote(sys.executable), "not installed")
    main = backend.modules[0].partition(".")[0] if backend.modules else name
    likely = [main, *(re.split(r"[^\w.-]", package)[0] for package in backend.packages)]
    # Asking which distribution holds a module reads every one's list of files, so it comes last.
    version = _version([each for each in likely if each.startswith(main)])
    return version or _version(importlib.metadata.packages_distributions().get(main, [])) or "installed"


def _version(distributions: list[str]) -> str | None:
    for distribution in distributions:
        for found in importlib.metadata.distributions(name=distribution):
            return found.version
    return None
