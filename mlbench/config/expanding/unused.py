"""Refusing what was asked for and would have no effect. It is nearly always a typing error."""

from collections.abc import Sequence

from mlbench.config.expanding.expansion import Expansion, matches
from mlbench.config.experiment import Axis
from mlbench.config.language import hints
from mlbench.config.library import Library
from mlbench.config.reading.nested import leaves, root
from mlbench.core import catalog
from mlbench.errors import unknown

SIZES = ("batch_size", "num_samples")


def check_names(expansions: Sequence[Expansion], library: Library) -> None:
    """Refuse the names that nothing refers to, before any benchmark is resolved.

    A name in a file must be used by that experiment. One on the command line may be used by any in the sweep.
    """
    for expansion in expansions:
        for key, axis in expansion.matrix.axes.items():
            affected = _affected(expansion, axis, expansions)
            if root(key) in expansion.matrix.own and not any(
                root(key) in each.mentioned for each in affected
            ):
                raise axis.place.error(key, _unmentioned(key, axis, affected, library))
        for pattern in expansion.options.only or ():
            axis = expansion.matrix.axes["only"]
            names = [
                each.name for other in _affected(expansion, axis, expansions) for each in other.benchmarks
            ]
            if not any(matches(name, pattern) for name in names):
                raise axis.place.error("only", _unmatched(pattern, names))


def check_effects(expansions: Sequence[Expansion]) -> None:
    """Refuse the settings and arguments that changed no benchmark, which is known only after expanding."""
    for expansion in expansions:
        for key, axis in expansion.matrix.axes.items():
            affected = _affected(expansion, axis, expansions)
            # A value in a file may be meant for the benchmarks that `only` left out.
            if axis.place.file and len(expansion.selected) < len(expansion.benchmarks):
                continue
            used = set().union(*(other.used for other in affected))
            if problem := _without_effect(expansion, key, axis, used, affected):
                raise axis.place.error(key, problem)


def _affected(expansion: Expansion, axis: Axis, expansions: Sequence[Expansion]) -> list[Expansion]:
    # The command line, or a file such as a user's mlbench.yaml, applies to every experiment of the sweep.
    if axis.place.file is None or "experiment" not in axis.place.file.parts:
        return list(expansions)
    return [each for each in expansions if each.experiment.name == expansion.experiment.name]


def _unmatched(pattern: str, names: list[str]) -> str:
    problem = f"nothing matches: {unknown('benchmark', pattern, names)}"
    return (
        f"{problem} `mlbench plan` without `only` lists them."
        if problem.endswith(f"{pattern!r}.")
        else problem
    )


def _unmentioned(key: str, axis: Axis, affected: list[Expansion], library: Library) -> str:
    if library.has_group(key) and not axis.section:
        options = library.options(key)
        if missing := [value for value in axis.values if value not in options]:
            return unknown(key, missing[0], options)
        return f"no defaults list has this group. To add it, write +{key}={axis.values[0]}"
    variants = [variant for each in affected for benchmark in each.selected for variant in benchmark.variants]
    if axis.place.file is None and any(variant.has_argument(key) for variant in variants):
        return f"this is not a setting but an argument of a benchmark. Write args.{key}=..."
    known = sorted(set().union(*(each.mentioned for each in affected)) - {"args", "hydra"})
    names = [*catalog.TYPES, *catalog.PRESETS, "experiment", *known]
    problem = hints.unknown_key("setting or name", key, names)
    nearest = problem.removeprefix(f"unknown setting or name {key!r}.")
    if axis.place.file is None:
        return (
            problem if nearest else f"{problem} Add --cfg to print the settings and this experiment's names."
        )
    return f'nothing uses this name; put it in a shape, write "${{{key}}}" or delete it.{nearest}'


def _without_effect(
    expansion: Expansion, key: str, axis: Axis, used: set[str], affected: list[Expansion]
) -> str | None:
    values = [value for value in axis.values if value is not None]
    if key in SIZES and values and key not in used:
        return (
            f"no benchmark uses it. Put {key} in a shape, as in [{key}, 64], or leave it out. "
            "A model file whose sizes are fixed must be exported again to change them"
        )
    if root(key) in expansion.matrix.own and axis.place.file is None and root(key) not in used:
        return "none of the selected benchmarks uses it; leave it out, or change `only`"
    if root(key) == "args":
        names = [key] if key != "args" else [name for value in values for name, _ in leaves({key: value})]
        for name in (name.split(".")[1] for name in names if "." in name):
            if f"args.{name}" not in used:
                return f"no benchmark takes the argument {name!r}.{_written_args(name, affected)}"
    if key == "variant":
        variants = [v.name for other in affected for each in other.selected for v in each.variants if v.name]
        for value in values:
            if "${" not in str(value) and str(value) not in variants:
                return unknown("variant", value, variants)
    if key == "baseline" and values and not any(other.baseline_found for other in affected):
        if not any(other.draft.comparisons for other in affected):
            return None
        return (
            f"no contender is {values[0]}. Name one that runs, as in baseline=jax or 'baseline={{threads:1}}'"
        )
    return None


def _written_args(name: str, affected: list[Expansion]) -> str:
    written = [v.written.get("args") for other in affected for each in other.selected for v in each.variants]
    names = [argument for args in written if isinstance(args, dict) for argument in args]
    return unknown("argument", name, names).removeprefix(f"unknown argument {name!r}.") if names else ""
