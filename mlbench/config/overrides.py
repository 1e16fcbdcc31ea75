"""The command line's `key=value` words, read with Hydra's grammar."""

import math
import re
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Quote, QuotedString, RangeSweep
from hydra.core.override_parser.types import Override as Parsed
from hydra.errors import HydraException

from mlbench.config import subjects
from mlbench.config.hydra_loader import hydra_version, sweep_values
from mlbench.config.language import versions
from mlbench.config.language.variables import ENV, ENV_SET
from mlbench.config.reading.parsing import scalar
from mlbench.config.reading.places import COMMAND_LINE, Place
from mlbench.errors import ConfigError, Invalid
from mlbench.settings import VERBATIM

# A range is counted against this before it is expanded.
MOST_VALUES = 100_000
# The values of these are names and paths, which stay as typed: `tag=1.10` is not 1.1.
TEXT_KEYS = ("experiment", *VERBATIM)
# A value without any of these is a plain list of words.
GRAMMAR = re.compile(r"""[\[\]{}()'"\\]""")
ITEM = r"""'[^'\\]+'|"[^"\\]+"|[^\s,\[\]{}()'"\\]+"""
LISTED = re.compile(f"(?:{ITEM})(?:,(?:{ITEM}))+")
QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
# In `{NAME:value}`: a value that has neither quotes nor brackets. It may refer to names.
BARE_VALUE = re.compile(
    rf"""{QUOTED}|(?P<name>[{{,][\w\s]+:)(?P<value>(?:\$\{{[^{{}}'"]*\}}|[^,{{}}\[\]'"\\])+)(?=[,}}])"""
)
WORD = re.compile(r"(?P<prefix>\+{0,2}|~)(?P<key>[\w$][\w$./@-]*)(=(?P<value>.*))?", re.DOTALL)


@dataclass(frozen=True)
class Override:
    key: str
    # Several for a sweep, and none for `~key` or a glob.
    values: tuple[Any, ...]
    prefix: str = ""
    glob: Glob | None = None
    place: Place = COMMAND_LINE
    text: str = ""
    # For `env`, `install` and `rev`: the values with numbers and switches as they were typed. An
    # experiment's own name of that spelling takes `values`.
    as_text: tuple[Any, ...] = ()

    @property
    def deletes(self) -> bool:
        return self.prefix == "~"


def parse(text: str, place: Place = COMMAND_LINE) -> Override:
    word = WORD.fullmatch(text)
    if not word or (word["value"] is None and word["prefix"] != "~"):
        problem = "expected key=value, as in backend=tf,jax, with no space around = or after a comma"
        raise place.error(repr(text), ("=" not in text and subjects.near_miss(text)) or problem)
    key, prefix = word["key"], word["prefix"]
    if prefix == "~":
        return Override(key, (), prefix, None, place, text)
    if not word["value"].strip():
        raise place.error(key, f"no value follows the =. For the default, write {key}=null or leave it out")
    if f"{key}.".startswith((f"{ENV}.", f"{ENV_SET}.")):
        return _variables(word, place)
    if key in versions.KEYS:
        return _versions(word, place)
    values = _values(key, word["value"], place, key in TEXT_KEYS)
    if isinstance(values, Glob):
        return Override(key, (), prefix, values, place, text)
    if not values:
        raise place.error(key, f"{word['value']} has no values")
    return Override(key, tuple(values), prefix, None, place, text)


def _variables(word: re.Match[str], place: Place) -> Override:
    def quoted(found: re.Match[str]) -> str:
        bare = (found["value"] or "null").strip()
        return found[0] if bare == "null" else f"{found['name']}'{bare}'"

    key, text = word["key"], word["value"]
    if key in (ENV, ENV_SET):
        texts = _values(key, BARE_VALUE.sub(quoted, text), place, False)
    else:
        texts = _values(key, text, place, True)
    try:
        values = _values(key, text, place, False)
    except ConfigError:
        # Hydra's grammar wants quotes around a value such as --flag=1.
        values = texts
    if isinstance(values, Glob):
        return Override(key, (), word["prefix"], values, place, word[0])
    assert not isinstance(texts, Glob)
    return Override(key, tuple(values), word["prefix"], None, place, word[0], tuple(texts))


def _versions(word: re.Match[str], place: Place) -> Override:
    key, text = word["key"], word["value"]
    try:
        values = _values(key, text, place, False)
    except ConfigError:
        values = []
    if isinstance(values, Glob):
        return Override(key, (), word["prefix"], values, place, word[0])
    try:
        texts = versions.typed(key, text)
    except Invalid as invalid:
        if not values:
            raise place.error(key, invalid.problem) from invalid
        texts = values
    return Override(key, tuple(values or texts), word["prefix"], None, place, word[0], tuple(texts))


def _values(key: str, text: str, place: Place, verbatim: bool) -> list[Any] | Glob:
    words = [word.strip() for word in text.split(",")]
    plain = not GRAMMAR.search(text)
    if plain and not all(words):
        raise place.error(key, f"{text!r} has an empty value; put no space after a comma")
    if plain and verbatim:
        return [None if word == "null" else word for word in words]
    if verbatim and LISTED.fullmatch(text):
        # Quotes around one word leave the others as they were typed.
        return [None if w == "null" else w[1:-1] if w[0] in "'\"" else w for w in re.findall(ITEM, text)]
    try:
        with hydra_version():
            # The key is left out, because Hydra's grammar takes ASCII keys only.
            parsed = OverridesParser.create().parse_overrides([f"key={text}"])[0]
    except (HydraException, RecursionError) as error:
        # The grammar wants quotes around letters such as é and around some paths, but the shell removed them.
        if verbatim and not re.match(r"""[\[{'"]|\w+\(""", text):
            return list(words)
        if plain:
            return [scalar(word) for word in words]
        problem = f"cannot read {text[:80]!r}. Write a list as [8,64], a sweep as 8,64 and odd text in quotes"
        raise place.error(key, problem) from error
    return _expanded(parsed, key, text, place)


def _expanded(parsed: Parsed, key: str, text: str, place: Place) -> list[Any] | Glob:
    value: Any = parsed.value()
    if isinstance(value, Glob):
        return value
    if not parsed.is_sweep_override():
        return [value]
    if not parsed.is_discrete_sweep():
        raise place.error(key, f"{text} has no list of values; use range(start,stop,step) or a,b,c")
    if isinstance(value, RangeSweep):
        start, stop, step = (float(str(number)) for number in (value.start, value.stop, value.step))
        count = (stop - start) / step if step else math.inf
        if not count <= MOST_VALUES:
            raise place.error(key, f"{text} is over the limit of {MOST_VALUES:,} values; take larger steps")
    values = sweep_values(parsed)
    if any(isinstance(item, RangeSweep) for item in values):
        raise place.error(key, f"{text} has a range among other values; give one range, or list them all")
    return values


def choice(prefix: str, group: str, option: Any) -> str:
    """The override that makes Hydra choose `option`, whatever letters its name has."""

    def quoted(name: Any) -> str:
        return QuotedString(str(name), Quote.single).with_quotes()

    value = f"[{','.join(map(quoted, option))}]" if isinstance(option, list) else quoted(option)
    return f"{prefix}{group}={value}"
