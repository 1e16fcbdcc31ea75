"""Short names for workloads, contenders and machines."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mlbench.reporting import figures
from mlbench.reporting.text import counted, plain
from mlbench.results.archive import Archive
from mlbench.results.records import Record
from mlbench.results.tidy import flat

# The values of these settings say what they are without their key.
SELF_EVIDENT = ("backend", "variant", "compile", "dtype", "device", "rnn_impl", "mode")


def value(item: Any) -> str:
    """A setting's value, much as it is written in YAML."""
    if isinstance(item, str):
        return plain(item)
    if isinstance(item, Mapping):
        return "{" + ", ".join(f"{plain(key)}: {value(part)}" for key, part in item.items()) + "}"
    if isinstance(item, list | tuple):
        return f"[{','.join(map(value, item))}]"
    return figures.number(item) if isinstance(item, float) and len(repr(item)) > 12 else json.dumps(item)


def words(settings: Mapping[str, Any]) -> list[str]:
    """Settings as `key=value`. A dotted key loses its prefix where that leaves no doubt."""
    settings = flat(settings)
    endings = Counter(key.rpartition(".")[2] for key in settings)
    result = []
    for key, item in settings.items():
        ending = key.rpartition(".")[2]
        if key in SELF_EVIDENT and isinstance(item, str) and item != "auto":
            result.append(plain(item))
        elif item is not None or key != "variant":
            result.append(f"{plain(ending if endings[ending] == 1 else key)}={value(item)}")
    return result


def common(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The entries that all the mappings share."""
    first, *others = mappings
    return {key: item for key, item in first.items() if all(key in o and o[key] == item for o in others)}


def without(mapping: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: item for key, item in mapping.items() if key not in keys}


def contender(record: Record) -> dict[str, Any]:
    """What tells a contender from its rivals, the backend first."""
    return {"backend": record.backend, **flat(record.contender)}


def workload(record: Record) -> str:
    return " ".join([plain(record.benchmark), *words(record.axes)])


def label(record: Record) -> str:
    """One short line that names a case."""
    return f"{workload(record)} on {' '.join(words(contender(record)))}"


def labels(records: Sequence[Record]) -> list[str]:
    """A line for each case, without the settings that they all share."""
    if not records:
        return []
    axes = common([flat(record.axes) for record in records])
    settings = without(common([contender(record) for record in records]), ["backend"])
    several = len({record.experiment for record in records}) > 1
    return [
        " ".join(
            [
                *([f"{plain(record.experiment)}:"] if several else []),
                plain(record.benchmark),
                *words(without(flat(record.axes), axes)),
                "on",
                *words(without(contender(record), settings)),
            ]
        )
        for record in records
    ]


def shapes(record: Record) -> str:
    return ", ".join("×".join(map(str, tensor.shape)) or "scalar" for tensor in record.inputs.values())


def machine(archive: Archive) -> list[str]:
    """The hardware that ran the cases, which under a launcher need not be what wrote the archive."""
    cpu = archive.environment.get("cpu") or {}
    model, usable = cpu.get("model"), cpu.get("usable") or cpu.get("cores")
    used = dict.fromkeys(record.hardware for record in archive.records if record.hardware) or [model]
    return [
        plain(f"{name}, {counted(usable, 'CPU')}" if usable and name == model else name)
        for name in used
        if name
    ]


def versions(records: Iterable[Record]) -> list[str]:
    """Each package once, with every version of it that ran."""
    found: dict[str, dict[str, None]] = {}
    for record in records:
        for package, version in record.versions.items():
            found.setdefault(package, {})[version] = None
    return [plain(f"{package} {' / '.join(each)}") for package, each in found.items()]
