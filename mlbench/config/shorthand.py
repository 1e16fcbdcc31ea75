"""An experiment from the models or the functions that the command line names, such as `hub:NAME`."""

import contextlib
import functools
import importlib.util
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from mlbench.config import inline, overrides
from mlbench.config.inline import Inline
from mlbench.config.language import claims
from mlbench.config.language.inputs import with_references
from mlbench.config.overrides import Override
from mlbench.config.reading.nested import merged, root, under
from mlbench.config.reading.places import COMMAND_LINE
from mlbench.config.subjects import FUNCTION, Subject, subject
from mlbench.core import backends, catalog, given
from mlbench.errors import ConfigError, Invalid
from mlbench.kinds import registry
from mlbench.kinds.shared import saved_model, sources, targets
from mlbench.settings import Settings
from mlbench.worker import parts
from mlbench.worker.parts.onnx_file import OnnxFilePart

LONGEST_NAME = 48
# Every kind takes these. `args` is an override of any experiment.
COMMON_KEYS = ("inputs", *claims.KEYS)
# Most code for any framework imports it too.
NUMPY = "numpy"
EXPORTER = ("torch", "onnxscript")


def expand(texts: Sequence[str], backend_of: Callable[[str], str]) -> tuple[Inline | None, list[Override]]:
    """The experiment that the words name, if any, and the overrides that apply to it.

    `backend_of` gives the backend of a preset such as `inductor`.
    """
    subjects = list(filter(None, map(subject, texts)))
    rest = [overrides.parse(text) for text in texts if not subject(text)]
    if not subjects:
        return None, rest
    data: dict[str, Any] = {"matrix": {}}
    if any(each.kind == FUNCTION for each in subjects):
        data["benchmarks"] = _functions(subjects, rest, backend_of)
    else:
        names = _names(subjects, lambda path: path.stem, lambda path: f"{path.parent.name}_{path.stem}")
        data["benchmarks"] = {name: {each.kind: _text(each.target)} for name, each in names.items()}
        data |= _settings_of_files([each.target for each in subjects if each.kind == "file"])
    keys = {*COMMON_KEYS, *(key for each in subjects for key in registry.options(each.kind))}
    for override in rest:
        if root(override.key) in keys:
            _add(data, override, subjects)
    name = "_".join(data["benchmarks"])[:LONGEST_NAME]
    return Inline(name, data), [each for each in rest if root(each.key) not in keys]


@contextlib.contextmanager
def reworded_errors(texts: Sequence[str]) -> Iterator[None]:
    """The user wrote no `benchmarks`, so a message names the keys as the command line takes them."""
    try:
        yield
    except ConfigError as error:
        found = re.match(rf"{inline.PATH}: benchmarks\.[\w-]+\.(variants\.[\w-]+\.)?", str(error))
        if not (found and any(map(subject, texts))):
            raise
        problem = str(error)[found.end() :]
        if key := re.match(r"inputs(\.[^.:]+)?(?=[.:])", problem):
            name = key[1] or ".x"
            problem = (
                f"{problem.rstrip('.')}. Here, write inputs{name}=SHAPE with an x between the sizes, such as "
                f"8x64, or inputs{name}=FILE.npy"
            )
        raise COMMAND_LINE.error("", problem) from error


def _functions(
    subjects: list[Subject], rest: list[Override], backend_of: Callable[[str], str]
) -> dict[str, Any]:
    for other in (each for each in subjects if each.kind != FUNCTION):
        raise COMMAND_LINE.error(
            other.word, "a model and a function are different benchmarks; run them apart"
        )
    asked = [each for each in rest if each.key == "backend"][-1:]
    named = [
        backend_of(str(name)) for each in asked for name in each.values if name not in (catalog.ALL, None)
    ]
    frameworks = list(dict.fromkeys(named)) or [_framework(subjects)]
    variants = {
        name: {FUNCTION: dict.fromkeys(frameworks, _text(each.target))}
        for name, each in _names(
            subjects,
            lambda path: path.name,
            lambda path: path.parent.stem,
            lambda path: f"{path.parent.stem}_{path.name}",
            lambda path: f"{path.parent.parent.name}_{path.name}",
        ).items()
    }
    # A function takes `args.NAME` only if its benchmark has that argument.
    args = (under(each.key, each.values[0]) for each in rest if root(each.key) == "args" and each.values)
    shared: dict[str, Any] = functools.reduce(merged, args, {})
    if len(variants) == 1:
        return {name: shared | entry for name, entry in variants.items()}
    path = subjects[0].path
    name = path.name if all(each.path.name == path.name for each in subjects) else path.parent.stem
    return {_name(name): shared | {"variants": variants}}


def _framework(subjects: list[Subject]) -> str:
    """The one backend whose framework the code imports."""
    imported = set().union(*(names for each in subjects for names in sources.imported(each.target)))
    found = [
        backend.name
        for backend in backends.loadable()
        if "eager" in backend.compile and (imported - {NUMPY}).intersection(backend.modules[:1])
    ] or list(imported & {NUMPY})
    if len(found) != 1:
        for each in subjects:
            if targets.is_file(source := targets.split(each.target)[0]) and not Path(source).is_file():
                raise COMMAND_LINE.error(each.word, f"there is no file {source}")
        example = found[0] if found else NUMPY
        raise COMMAND_LINE.error(
            "backend",
            f"say whose tensors the code takes, as in backend={example}. "
            "Its imports do not show one framework",
        )
    return found[0]


def _names(subjects: list[Subject], *namings: Callable[[PurePath], str]) -> dict[str, Subject]:
    """By the first of the namings that tells them all apart."""
    for naming in (*namings, str):
        found = {_name(naming(each.path)): each for each in subjects}
        if len(found) == len(subjects):
            return found
    raise COMMAND_LINE.error("", "the same thing is named twice. To time one against itself, add tag=a,b")


def _name(text: str) -> str:
    """A dot would split the dotted keys that name it."""
    return re.sub(r"[^\w-]+", "_", text).strip("_") or "model"


def _text(path: str) -> str:
    return path.replace("${", r"\${")


def _settings_of_files(files: list[str]) -> dict[str, Any]:
    """A saved model runs in its own precision. A Keras model also runs as an export, if one can be made."""
    found: dict[str, Any] = {}
    with contextlib.suppress(Invalid):
        precisions = {saved_model.precision(file) for file in files}
        if len(precisions) == 1 and not precisions & {None, Settings.dtype}:
            found["dtype"] = precisions.pop()
    installed = [backend for backend in backends.loadable() if backends.installed(backend.name)]
    runtimes = [backend.name for backend in installed if parts.has(backend, OnnxFilePart)]
    can_export = all(map(importlib.util.find_spec, EXPORTER))
    if runtimes and can_export and files and all(file.lower().endswith(".keras") for file in files):
        found["backend"] = [catalog.ALL, *runtimes]
    return found


def _add(data: dict[str, Any], override: Override, subjects: list[Subject]) -> None:
    """Give a key such as `inputs.x` to the benchmarks that take it. Several values make an axis."""
    if not override.values:
        raise override.place.error(override.text, "give it a value")
    key, values = override.key, list(override.values)
    if root(key) == "inputs" and key.count(".") == 1:
        values = [{"file": each} if str(each).lower().endswith(given.SUFFIXES) else each for each in values]
        values = list(with_references(dict(enumerate(values))).values()) if len(values) > 1 else values
    value = values[0]
    if len(values) > 1:
        axis = key.rpartition(".")[2]
        if axis in (*catalog.NAMES, *data["matrix"]) or not axis.isidentifier():
            axis = re.sub(r"\W", "_", key)
        data["matrix"][axis], value = values, f"${{{axis}}}"
    for (name, benchmark), each in zip(data["benchmarks"].items(), subjects, strict=False):
        if root(key) not in (*COMMON_KEYS, *registry.options(each.kind)):
            continue
        _, *path = key.split(".")
        inputs = benchmark.get("inputs", {})
        if root(key) == "inputs" and len(path) > 1 and not isinstance(inputs.get(path[0], {}), dict):
            inputs[path[0]] = {"shape": inputs[path[0]]}
        data["benchmarks"][name] = merged(benchmark, under(key, value))
