"""The contenders that `tune` tries."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlbench.config.sweep import Sweep, plan
from mlbench.core import backends, catalog
from mlbench.core.plan import Case, Comparison, Plan
from mlbench.engine.host import machine
from mlbench.errors import ConfigError
from mlbench.kinds.registry import kind_of
from mlbench.kinds.shared.user_code import has_images
from mlbench.planning import support
from mlbench.results.tuning import HALVES, Goal

BATCH_SIZES = "batch_size=1,4,16"


def planned(overrides: Sequence[str], config_dirs: Sequence[Path], goal: Goal) -> Sweep:
    """A sweep of them all, each comparison's baseline first and then those that are quickest to try."""
    overrides = _with_batch_sizes(overrides, config_dirs) if goal.throughput else overrides
    sweep = plan(overrides, config_dirs)
    if sweep.launcher:
        raise ConfigError(
            "hydra/launcher: each round of tuning depends on the last, so it takes no launcher. Leave it out"
        )
    comparisons = sweep.plan.comparisons
    if not any(_has_axes(comparison, sweep) for comparison in comparisons):
        wider = plan([*overrides, *_usual_axes(sweep)], config_dirs)
        comparisons = tuple(map(_sensible, wider.plan.comparisons))
    ordered = (each.model_copy(update={"cases": _quickest_first(each)}) for each in comparisons)
    return replace(sweep, plan=Plan(overrides=sweep.plan.overrides, comparisons=tuple(ordered)))


def _with_batch_sizes(overrides: Sequence[str], config_dirs: Sequence[Path]) -> Sequence[str]:
    if any(word.lstrip("+").startswith("batch_size=") for word in overrides):
        return overrides
    try:
        sizes = {case.settings.batch_size for case in plan(overrides, config_dirs).plan.cases}
    except ConfigError:
        # A shape may need a batch size. Any other fault shows again.
        return [*overrides, BATCH_SIZES]
    if len(sizes) > 1:
        return overrides
    try:
        plan([*overrides, BATCH_SIZES], config_dirs)
    except ConfigError as error:
        raise ConfigError(f"--goal throughput searches {BATCH_SIZES}, but: {error}") from error
    return [*overrides, BATCH_SIZES]


def _has_axes(comparison: Comparison, sweep: Sweep) -> bool:
    """Whether the user asked for several contenders. `backend=all` is only the default."""
    by_default = {case.settings.backend for case in comparison.cases if "backend" not in sweep.given}
    return len(comparison.cases) > max(1, len(by_default))


def _usual_axes(sweep: Sweep) -> Iterator[str]:
    """Each starts with its default, so the baseline stays the sweep's."""
    cases, cpus = sweep.plan.cases, machine.default_threads()
    on_cpu = cases[0].settings.device == "cpu"
    has_llm = any(case.definition.kind == "llm" for case in cases)
    # Decoding is bound by memory, so half the bytes help even where the CPU must convert them.
    halves = list(HALVES) if not on_cpu else ["bfloat16"] * (has_llm or machine.has_bfloat16())
    axes: dict[str, list[Any]] = {
        "backend": _backends(sweep.plan.comparisons),
        "compile": [catalog.AUTO, "eager", "graph", "jit"],
        "threads": list(dict.fromkeys([cpus, max(1, cpus // 2), max(1, cpus // 4), 1])) if on_cpu else [],
        "layout": list(catalog.choices("layout")),
        "dtype": ["float32", *halves],
        "autocast": ["null", *halves],
        "tf32": [] if on_cpu else ["false", "true"],
        "quantize": ["none", "int8", *["int4"] * has_llm],
    }
    for key, values in axes.items():
        if values and key not in sweep.given:
            yield f"{key}={','.join(map(str, values))}"


def _backends(comparisons: Sequence[Comparison]) -> list[str]:
    """The sweep's, and those that run a model's export only when they are named."""
    found = [case.settings.backend for each in comparisons for case in each.cases]
    for backend in backends.loadable():
        own: dict[str, Any] = {"backend": backend.name, "compile": backend.compile[0]}
        if backends.installed(backend.name) and any(
            not kind_of(case.definition).is_offered(case.definition, backend)
            and not support.refusal(case.definition, replace(case.settings, **own))
            for case in (each.cases[0] for each in comparisons)
        ):
            found.append(backend.name)
    return list(dict.fromkeys(found))


def _sensible(comparison: Comparison) -> Comparison:
    """Without the combinations that are refused or pointless, and named by what still tells them apart."""

    def is_worth_trying(case: Case) -> bool:
        settings, kind = case.settings, kind_of(case.definition)
        plain = replace(settings, dtype="float32", autocast=None, quantize="none", layout="native")
        is_export = kind.needs_source(case.definition, plain)
        # An export has no layout to choose. Another in half precision takes long, and a CPU gains nothing.
        pointless = is_export and (
            settings.layout != "native" or (settings.dtype in HALVES and settings.device == "cpu")
        )
        return not (pointless or support.refusal(case.definition, settings))

    # Where all are refused, one stays to say why.
    cases = list(filter(is_worth_trying, comparison.cases)) or comparison.cases[:1]
    keys = [key for key in cases[0].contender if len({str(case.contender[key]) for case in cases}) > 1]
    named = (
        case.model_copy(update={"contender": {key: case.contender[key] for key in ("backend", *keys)}})
        for case in cases
    )
    return comparison.model_copy(
        update={"cases": tuple(named), "baseline": comparison.baseline and cases[0].id}
    )


def _quickest_first(comparison: Comparison) -> tuple[Case, ...]:
    """If the budget runs out, it is on those that compile, have other threads, or change the most."""
    first, threads = comparison.cases[0].contender, comparison.cases[0].settings.threads

    def effort(case: Case) -> tuple[int, ...]:
        usual = backends.backend(case.settings.backend).compile[0]
        changes = sum(case.contender[key] != first[key] for key in first if key not in ("backend", "compile"))
        compiles = case.settings.compile not in (usual, "eager")
        changes += case.settings.compile != usual
        return case.id != comparison.baseline, compiles, case.settings.threads != threads, changes

    return tuple(sorted(comparison.cases, key=effort))


def without_idle_layouts(cases: Sequence[Case]) -> list[Case]:
    """Whether a hub model takes images is known only once it has been fetched."""
    distinct: dict[str, Case] = {}
    for case in cases:
        is_idle = kind_of(case.definition).fetches and not has_images(case.definition)
        distinct.setdefault(repr(replace(case.settings, layout="native")) if is_idle else case.id, case)
    return list(distinct.values())
