"""The words of a command line that name what to measure. Nothing here is slow to import."""

import os
import re
from pathlib import PurePath
from typing import NamedTuple

FUNCTION = "function"
REPOSITORIES = ("hub", "llm")
MODEL_SUFFIXES = (".onnx", ".keras")
FORMS = "FILE.onnx, FILE.keras, hub:NAME, llm:NAME or FILE.py:FUNCTION"
CODE = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d][\w.]*)")


class Subject(NamedTuple):
    word: str
    # The key of its kind in a benchmark, and the value of that key.
    kind: str
    target: str

    @property
    def path(self) -> PurePath:
        """What names are made from. A function is a step below its file, and a repository has no suffix."""
        if self.kind == FUNCTION:
            source, _, name = self.target.rpartition(":")
            return PurePath(source if source.endswith(".py") else f"{source}.py", name)
        return PurePath(self.target if self.kind == "file" else f"{self.target.rstrip('/')}.{self.kind}")


def subject(word: str) -> Subject | None:
    """None for an override, or for a word that is neither."""
    prefix, colon, rest = word.partition(":")
    if colon and prefix in REPOSITORIES and rest:
        return Subject(word, prefix, os.path.expanduser(rest))
    code = CODE.fullmatch(word)
    # A checkpoint's name often has an equals sign, as in epoch=3.onnx.
    if "=" in word and not os.path.isfile(code[1] if code else word):
        return None
    if word.lower().endswith(MODEL_SUFFIXES):
        return Subject(word, "file", word)
    return Subject(word, FUNCTION, word) if code else None


def near_miss(word: str) -> str | None:
    """What to type instead of a word that looks like a model or code, but is no subject."""
    if word.lower().endswith(".py"):
        return f"name a function in it, as in {word}:my_function inputs.x=256x256"
    if os.path.isfile(os.path.join(word, "config.json")) or (
        re.fullmatch(r"\w[\w.-]*/[\w.-]+", word) and not os.path.exists(word.partition("/")[0])
    ):
        return f"for a Hugging Face model write hub:{word}, or llm:{word} to time its text generation"
    if os.path.isfile(word) or PurePath(word).suffix or ":" in word:
        return f"expected {FORMS}. Another model needs a `factory` in an experiment: see `mlbench new`"
    return None
