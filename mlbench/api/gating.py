"""`mlbench.compare`: the gate, as a value to assert on."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from rich.console import Console

from mlbench.api.terminal import Printable
from mlbench.errors import ConfigError
from mlbench.reporting import verdicts
from mlbench.results import gate, gate_options
from mlbench.results.archive import Archive, load

Source = Archive | str | PathLike[str]


@dataclass(frozen=True, repr=False)
class Verdict(Printable):
    """The fields of `mlbench compare --format json`. It is true only where that command exits with 0."""

    _gate: gate.Gate
    outcome: str
    exit_status: int
    conclusion: str
    by: str | None
    threshold: float
    strict: bool
    metrics: list[str]
    matched: int
    added: int
    missing: int
    drift: float | None
    warnings: list[str]
    changed_code: list[str]
    cases: list[dict[str, Any]]

    def __bool__(self) -> bool:
        """If false it prints its table, since a failed `assert` shows one line of a value at most."""
        if self.exit_status:
            print(self, file=sys.stderr)
        return not self.exit_status

    def __repr__(self) -> str:
        return f"<{self.conclusion}>"

    def _show(self, console: Console) -> None:
        verdicts.show(self._gate, console)


def compare(
    old: Source,
    new: Source | None = None,
    *,
    by: str | None = None,
    threshold: float | str = gate.DEFAULT_THRESHOLD,
    strict: bool = False,
    metric: str | Sequence[str] = gate.DEFAULT_METRICS,
) -> Verdict:
    """Look for regressions between two archives, or between one's contenders that differ only in `by`.

    The result is false if one was found or nothing could be judged, so that it can be asserted. With `strict`
    it is also false unless a regression is ruled out. `metric` is any of time, memory and p99.
    """
    if (new is None) == (by is None):
        raise ConfigError(
            'compare takes two archives, or one and a key, as in compare(archive, by="variant")'
        )
    if not isinstance(strict, bool):
        raise ConfigError(f"strict: expected True or False, not {strict!r}")
    names = ",".join(map(str, metric)) if isinstance(metric, list | tuple) else str(metric)
    rules = gate_options.threshold(str(threshold)), strict, tuple(dict.fromkeys(gate_options.metrics(names)))
    if new is None:
        result = gate.within(_opened(old), str(by), *rules)
    else:
        result = gate.across(_opened(old), _opened(new), *rules)
    return Verdict(result, **verdicts.document(result))


def _opened(source: Source) -> Archive:
    if not isinstance(source, Archive | str | PathLike):
        raise ConfigError(f"compare takes an archive or its path, not a {type(source).__name__}")
    return source if isinstance(source, Archive) else load(source)
