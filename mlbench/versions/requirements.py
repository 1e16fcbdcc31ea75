"""What a value of `install` asks for."""

import os
import re
from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from mlbench.core.origins import Environment, Origin, Point
from mlbench.errors import Invalid
from mlbench.versions import releases
from mlbench.worker import Unavailable

KEY = "install"
# `numpy@2.2.6`, `jax[cpu]@0.4.31` or `numpy@2.0..2.4`. pip's own `name @ url` has a scheme or a slash.
AT_VERSION = re.compile(r"(?P<package>\w[\w.-]*(\[[\w,. -]*\])?) *@ *(?P<version>[^/:\\]*)")
PLAIN = re.compile(r"[\w@.=<>!~*/+-]+")
FILES = (".txt", ".in", ".lock")
FORMS = "numpy@2.2.6, numpy@2.0..2.4, a quoted pip requirement or a requirements file"
# Packages of these names on PyPI are other people's.
UNRELATED = ("mlbench", "popart")


def label(items: Sequence[str]) -> str:
    """As it may be typed after `install=`."""
    quoted = (item if PLAIN.fullmatch(item) else "'" + item.replace("'", "''") + "'" for item in items)
    return items[0] if len(items) == 1 else f"[{','.join(quoted)}]"


def package(item: str) -> str | None:
    """The name of the package that a requirement or a pin is for, if it says."""
    found = AT_VERSION.fullmatch(item)
    try:
        name = Requirement(found["package"] if found else item).name
    except InvalidRequirement:
        return None
    return None if item.endswith((*FILES, ".whl", ".tar.gz")) and name == item else canonicalize_name(name)


def is_one_environment(items: Sequence[object]) -> bool:
    """Whether a list is several pins. One that has a package twice, or two files, can only be a sweep."""
    texts = [item for item in items if isinstance(item, str)]
    names = [package(text) for text in texts]
    return 1 < len(items) == len(set(names))


def bare_version(text: str) -> str:
    found = AT_VERSION.fullmatch(text.replace("==", "@"))
    return found["version"] if found else text


def expand(items: Sequence[str], python: str | None) -> dict[str, Origin]:
    """By label: one environment, or one for each release of the range among the items. Raises Invalid."""
    ranges = {
        index: found
        for index, item in enumerate(items)
        if (found := AT_VERSION.fullmatch(item)) and ".." in found["version"]
    }
    if not ranges:
        return {label(items): Origin(environment=_environment(items))}
    if len(ranges) > 1:
        raise Invalid(KEY, f"{label(items)} has two ranges; give the other package one version")
    ((place, found),) = ranges.items()
    expanded = {}
    for index, version in enumerate(_releases(found["package"], found["version"], python)):
        one = [*items[:place], f"{found['package']}@{version}", *items[place + 1 :]]
        point = Point(key="install", index=index, label=version)
        expanded[label(one)] = Origin(environment=_environment(one), point=point)
    return expanded


def _releases(name: str, written: str, python: str | None) -> list[str]:
    item = f"{name}@{written}"
    first, _, last = written.partition("..")
    _environment([f"{name}@{end}" for end in (first, last or first)])
    try:
        found = releases.between(name, first, last, python)
    except Unavailable as failure:
        raise Invalid(KEY, f"the releases in {item} cannot be listed: {failure}") from failure
    if not found and last and Version(first) > Version(last):
        raise Invalid(KEY, f"{item} runs backwards; write {name}@{last}..{first}")
    if not found:
        raise Invalid(
            KEY,
            f"the package index has no release in {item} for this Python and this machine. Try a wider range",
        )
    return found


def _environment(items: Sequence[str]) -> Environment:
    files = [os.path.abspath(os.path.expanduser(item)) for item in items if _is_file(item)]
    for file in files:
        if not os.path.isfile(file):
            raise Invalid(KEY, f"there is no requirements file {file}")
    requirements = [_requirement(item) for item in items if not _is_file(item)]
    return Environment(requirements=tuple(requirements), files=tuple(files))


def _is_file(item: str) -> bool:
    return item.endswith(FILES) and "@" not in item


def _requirement(item: str) -> str:
    if package(item) in UNRELATED and "/" not in item:
        raise Invalid(KEY, f"{item}: the package of that name on PyPI is unrelated, and is never installed")
    if found := AT_VERSION.fullmatch(item):
        try:
            Version(found["version"].removesuffix(".*"))
        except InvalidVersion:
            raise Invalid(KEY, f"{item}: {found['version']!r} is not a version. Write {FORMS}") from None
        return f"{found['package']}=={found['version']}"
    if item.isprintable() and (package(item) or re.match(r"[\w+]+://", item)):
        return item
    if os.path.exists(path := os.path.abspath(os.path.expanduser(item))):
        return path
    raise Invalid(KEY, f"cannot read {item!r}, and there is no such file. Write {FORMS}")
