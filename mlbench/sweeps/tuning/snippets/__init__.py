"""A few lines of Python that run a case as it was timed, without mlbench.

`models` knows the kinds, and each plugin's part `snippet` knows its framework.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlbench.core import backends, catalog
from mlbench.core.plan import Case
from mlbench.engine.workers import variables
from mlbench.results.records import Record
from mlbench.sweeps.tuning.snippets.models import Model
from mlbench.worker import Job, Settings, Unsupported, parts
from mlbench.worker.parts.snippet import SnippetPart, filled, keywords

# The settings that no backend's lines have to apply: names, the sizes and values of the inputs, the state of
# the processor's caches, and those that this package applies.
NOT_THE_BACKENDS = ("backend", "tag", "variant", "batch_size", "seed", "cache", "phase", "env")
# The loader, the C library and Python read these as a process starts, so `os.environ` comes too late.
READ_AT_START = ("LD_", "DYLD_", "MALLOC_", "GLIBC_", "PYTHON")


def snippet(case: Case, record: Record, archive: Path) -> str | None:
    """A program for the working directory, which calls the model once and leaves the result in `outputs`.

    `case` is as planned, and `archive` is where the record's artifact was kept. None where the lines would
    run anything else than was timed.
    """
    try:
        return _program(case, record, archive) if record.status == "ok" else None
    except Unsupported:
        return None


def _program(case: Case, record: Record, archive: Path) -> str:
    settings = _as_it_ran(case.settings, record)
    make = parts.load(backends.backend(settings.backend), SnippetPart).writer
    writer = make(settings, {each.dtype for each in record.inputs.values()})
    for key in catalog.changed(catalog.dotted(case.settings)):
        if key.partition(".")[0] not in (*NOT_THE_BACKENDS, *writer.applied_settings):
            raise Unsupported(f"the lines would not apply {key}")
    model = Model(case.definition, record, archive, writer)
    return _arranged(
        ["import os", *_environment(settings, model.may_use_keras), *writer.preamble],
        ["import numpy as np", *writer.start(), *model.lines()],
    )


def _as_it_ran(planned: Settings, record: Record) -> Settings:
    """A kind may choose `nhwc` for `layout=native`, and NumPy cannot always read its threads back."""
    layout = "nhwc" if record.settings.get("layout") == "nhwc" else planned.layout
    threads = record.settings.get("threads") or planned.threads or record.cpus
    return replace(planned, threads=threads, layout=layout)


def _environment(settings: Settings, with_keras: bool) -> list[str]:
    asked = variables.for_workers(Job("", settings, ""))
    if early := [name for name in asked if name.startswith(READ_AT_START)]:
        raise Unsupported(f"a running process cannot apply {early[0]}")
    if not with_keras:
        asked.pop("KERAS_BACKEND", None)
    return [
        filled("os.environ.update(", keywords(each), ")") for each in (variables.NO_TELEMETRY, asked) if each
    ]


def _arranged(preamble: Sequence[str], body: Sequence[str]) -> str:
    """Packages read environment variables as they are imported, so their imports follow the preamble."""
    imports = sorted({line for line in (*preamble, *body) if line.startswith("import ")})
    standard = [line for line in imports if line.split()[1] in sys.stdlib_module_names]
    blocks = (
        [*standard, *(line for line in preamble if line not in imports)],
        [line for line in imports if line not in standard],
        [line for line in body if line not in imports],
    )
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"
