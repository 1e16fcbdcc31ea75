"""Short names for workloads, contenders and machines."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mlbench.reporting import figures
from mlbench.reporting.text import counted, plain
from mlbench.results.archive import Archive
from mlbench.results.records import Record
from mlbench.results.tidy import flat

# These settings are clear from their value alone, so the key is not shown.
SELF_EVIDENT = ("backend", "variant", "compile", "dtype", "device", "rnn_impl", "mode", "quantize")
# With these values a setting does nothing, so it is named only if nothing else is.
IDLE = {"quantize": "none", "autocast": None, "compile_options": None}
# What `null` means for these settings.
UNSET = {
    "python": "this python",
    "install": "this environment",
    "threads": "threads=all",
    **{key: f"{key}=default" for key in ("onednn", "rnn_impl")},
    **{key: f"no {key}" for key in ("env", "rev", "tag", "autocast", "compile_options")},
}
# A range may have a hundred versions of a package, which its own table lists.
MOST_VERSIONS = 3


def value(item: Any) -> str:
    """A setting's value, much as it is written in YAML."""
    if isinstance(item, str):
        return plain(item)
    if isinstance(item, Mapping):
        return "{" + ", ".join(f"{plain(key)}: {value(part)}" for key, part in item.items()) + "}"
    if isinstance(item, list | tuple):
        return f"[{','.join(map(value, item))}]"
    return figures.number(item) if isinstance(item, float) and len(repr(item)) > 12 else json.dumps(item)


def setting(key: str, item: Any) -> str:
    """One setting, always with its key."""
    return UNSET[key] if item is None and key in UNSET else f"{plain(key)}={value(item)}"


def words(settings: Mapping[str, Any]) -> list[str]:
    """Settings as `key=value`. A dotted key loses its prefix if that is unambiguous."""
    settings = flat(settings)
    idle = [key for key, item in IDLE.items() if key in settings and settings[key] == item]
    if len(idle) < len(settings):
        settings = without(settings, idle)
    endings = Counter(key.rpartition(".")[2] for key in settings)
    result = []
    for key, item in settings.items():
        ending = key.rpartition(".")[2]
        if key in SELF_EVIDENT and isinstance(item, str) and item != "auto" and key not in idle:
            result.append(plain(item))
        elif item is None and key in UNSET:
            result.append(UNSET[key])
        elif item is not None or key != "variant":
            result.append(f"{plain(ending if endings[ending] == 1 else key)}={value(item)}")
    return result


def common(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The entries that all the mappings share."""
    first, *others = mappings or [{}]
    return {key: item for key, item in first.items() if all(key in o and o[key] == item for o in others)}


def without(mapping: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: item for key, item in mapping.items() if key not in keys}


def contender(record: Record) -> dict[str, Any]:
    """What tells a contender from its rivals, the backend first."""
    return {"backend": record.backend, **flat(record.contender)}


def differences(records: Sequence[Record]) -> Iterator[tuple[Record, dict[str, Any], dict[str, Any]]]:
    """Each record with its axes and settings, without those that all share. The backend always stays."""
    axes, settings = [flat(record.axes) for record in records], list(map(contender, records))
    shared_axes, shared_settings = common(axes), without(common(settings), ["backend"])
    for record, own_axes, own_settings in zip(records, axes, settings, strict=True):
        yield record, without(own_axes, shared_axes), without(own_settings, shared_settings)


def workload(record: Record, axes: Mapping[str, Any]) -> str:
    return " ".join([plain(record.benchmark), *words(axes)])


def label(record: Record) -> str:
    """One short line that names a case."""
    return f"{workload(record, record.axes)} on {' '.join(words(contender(record)))}"


def labels(records: Sequence[Record]) -> Iterator[str]:
    """A line for each case, without the settings that they all share."""
    several = len({record.experiment for record in records}) > 1
    for record, axes, settings in differences(records):
        prefix = f"{plain(record.experiment)}: " if several else ""
        yield f"{prefix}{workload(record, axes)} on {' '.join(words(settings))}"


def shapes(record: Record) -> str:
    if record.kind == "llm" and "prompt" in record.inputs:
        rows, length = record.inputs["prompt"].shape
        return f"{rows}×({length} + {record.args['new_tokens']}) tokens"
    return ", ".join("×".join(map(str, tensor.shape)) or "scalar" for tensor in record.inputs.values())


def about(archive: Archive) -> Iterator[str]:
    """The hardware that ran the cases, then each package with every version of it that ran."""
    cpu = archive.environment.get("cpu") or {}
    model, usable = cpu.get("model"), cpu.get("usable") or cpu.get("cores")
    # Under a launcher, the cases may have run on other machines than the one that wrote the archive.
    for name in dict.fromkeys(record.hardware for record in archive.records if record.hardware) or [model]:
        if name:
            yield plain(f"{name}, {counted(usable, 'CPU')}" if usable and name == model else name)
    versions: dict[str, dict[str, None]] = {}
    for record in archive.records:
        for package, version in record.versions.items():
            versions.setdefault(package, {})[version] = None
    has_range = any(record.position for record in archive.records)
    for package, (first, *others) in versions.items():
        if has_range and len(others) >= MOST_VERSIONS:
            yield plain(f"{package} {first} and {len(others)} other versions")
        else:
            yield plain(f"{package} {' / '.join([first, *others])}")
