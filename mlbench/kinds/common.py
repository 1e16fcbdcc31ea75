"""A kind's answers, together with what the keys that every kind takes add to them."""

from dataclasses import replace

from mlbench.core.plan import Definition
from mlbench.kinds.base import Work
from mlbench.kinds.registry import kind_of
from mlbench.kinds.shared import sources
from mlbench.worker import Settings


def files(definition: Definition) -> dict[str, bool]:
    """`Kind.files`, and those that a benchmark of any kind may name."""
    data = [*(spec.file for spec in definition.inputs.values()), definition.options.get("calibration")]
    metric = definition.quality and definition.quality.metric
    code = dict.fromkeys(sources.local_files(metric), True) if metric else {}
    return dict.fromkeys(filter(None, data), False) | code | kind_of(definition).files(definition)


def work(definition: Definition, settings: Settings) -> Work:
    """`Kind.work`, with the user's own counts in its place."""
    own = definition.model_dump(include={"items", "flops", "bytes"}, exclude_none=True)
    return replace(kind_of(definition).work(definition, settings), **own)
