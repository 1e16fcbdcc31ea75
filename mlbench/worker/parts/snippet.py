"""The part `snippet`: lines of Python that run a case as it was timed, without mlbench."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any, Collection, Iterable, Mapping, Protocol, Sequence

from mlbench.settings import Settings
from mlbench.worker.outcomes import Unsupported

__all__ = ["LanguageModel", "SnippetPart", "Writer", "entries", "filled", "keywords", "literal"]

WIDTH = 110


@dataclass(frozen=True)
class LanguageModel:
    # The folder that `llm_conversion` wrote. Without that part, the first argument of `from_pretrained`.
    path: str
    # The further keywords of `from_pretrained` that choose the model, such as `revision`.
    options: Mapping[str, Any]
    # The prompt's shape, and how many tokens the timed `Generator` could be fed after it.
    rows: int
    prompt_tokens: int
    room: int
    # The steps after the one that runs the prompt: 0 for `phase=prefill`.
    steps: int
    # See `Generator.details`.
    details: Mapping[str, Any]


class Writer:
    """Each method gives lines of source, or raises Unsupported if they would run other than what was timed.

    The lines have `np`, and `inputs`: a dict of what `tensor` gives. The last ones set `outputs`.
    Lines that start with `import` move to the top, and those of packages come after the case's environment
    variables are set.
    """

    # The settings that its lines apply. A case that has any other away from its default gets no lines.
    applied_settings: tuple[str, ...] = ("compile", "dtype", "threads")
    # Lines that must run before the framework is imported.
    preamble: Sequence[str] = ()

    def __init__(self, settings: Settings, dtypes: Collection[str]) -> None:
        """`settings` has the `threads` and the `layout` that ran. `dtypes` are those of the inputs."""
        self.settings, self.dtypes = settings, dtypes

    def start(self) -> list[str]:
        """Import the framework and apply the settings, as the runtime's `__init__` does."""
        return []

    def tensor(self, array: str, dtype: str, rank: int) -> str:
        """`Runtime.put`, as an expression. That of `array` gives float32 where `dtype` is bfloat16."""
        if dtype == "bfloat16":
            raise Unsupported("NumPy has no bfloat16")
        return array

    def module(self, name: str) -> list[str]:
        """Do to the framework's own module in this variable what the part `modules` does for inference."""
        return []

    def call(self, function: str, arguments: str) -> list[str]:
        """Compile the callable in the variable `function`, as `Runtime.forward` does, and call it."""
        raise Unsupported("this backend cannot run Python code")

    def keras(self, arguments: str) -> list[str]:
        """`call` for the built Keras layer in `model`, as the part `keras_steps` does it."""
        raise Unsupported("this backend cannot run Keras models")

    def onnx_file(self, path: str, axes: Mapping[str, int] | None) -> list[str]:
        """Run the file. `axes` are those of `OnnxFile`, or None for an export, whose shapes are fixed."""
        raise Unsupported("this backend cannot run ONNX files")

    def llm(self, model: LanguageModel) -> list[str]:
        """Continue `inputs['prompt']` with the likeliest tokens. `outputs` has their ids, row by row."""
        raise Unsupported("this backend cannot run language models")


class SnippetPart(Protocol):
    """The controller loads this part, so it must not import the framework."""

    writer: type[Writer]


def literal(value: Any) -> str:
    """The source of a plain value. Infinity, for one, has none."""
    try:
        ast.literal_eval(repr(value))
    except (SyntaxError, ValueError) as error:
        raise Unsupported(f"{value!r} cannot be written as a Python literal") from error
    return repr(value)


def entries(values: Mapping[str, Any]) -> list[str]:
    """The items of a dict."""
    return [f"{key!r}: {literal(value)}" for key, value in values.items()]


def keywords(values: Mapping[str, Any]) -> list[str]:
    """The keyword arguments of a call."""
    if all(key.isidentifier() and not iskeyword(key) for key in values):
        return [f"{key}={literal(value)}" for key, value in values.items()]
    return [f"**{literal(dict(values))}"]


def filled(opening: str, items: Iterable[str], closing: str) -> str:
    """Items between brackets, on as few lines as will hold them."""
    items = list(items)
    if len(line := f"{opening}{', '.join(items)}{closing}") <= WIDTH:
        return line
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 2 <= WIDTH:
            lines[-1] += f" {item},"
        else:
            lines.append(f"    {item},")
    return "\n".join([opening, *lines, closing])
