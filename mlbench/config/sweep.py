"""Overrides in, a validated plan out. No case runs."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mlbench.config import display, shorthand
from mlbench.config.composition import Composition, Configs
from mlbench.config.expanding import unused
from mlbench.config.expanding.drafts import ExperimentDraft
from mlbench.config.expanding.expansion import Expansion
from mlbench.config.expanding.origins import Origins
from mlbench.config.hydra_loader import Launcher
from mlbench.config.inline import Inline
from mlbench.config.library import Library
from mlbench.config.subjects import FORMS
from mlbench.core.plan import Plan
from mlbench.errors import ConfigError
from mlbench.versions import pinning


@dataclass(frozen=True)
class Sweep:
    plan: Plan
    out: Path | None
    # The user's own YAML files that were read.
    sources: tuple[Path, ...]
    # None for Hydra's basic launcher.
    launcher: Launcher | None
    # How many workloads `max_flops` left out.
    left_out: int
    warnings: tuple[str, ...]
    # The text of the configs that the archive is to get in its `conf` folder, by name.
    configs: Mapping[str, str]
    # See `Contenders.given`.
    given: Collection[str]


def plan(overrides: Sequence[str], config_dirs: Sequence[Path] = (), inline: Inline | None = None) -> Sweep:
    """Validate the whole sweep and list its cases. Raises ConfigError."""
    with shorthand.reworded_errors(overrides):
        return _plan(overrides, Library(config_dirs, inline))


def _plan(overrides: Sequence[str], library: Library) -> Sweep:
    configs = Configs(library)
    compositions = configs.compose(overrides)
    drafts: dict[str, ExperimentDraft] = {}
    expansions, origins = [], Origins()
    for composition in compositions:
        experiment = composition.experiment
        draft = drafts.setdefault(experiment.name, ExperimentDraft(experiment.name, origins))
        expansions.append(Expansion(experiment, configs, draft))
        _check_not_empty(composition)
    _check_count(expansions)
    unused.check_names(expansions, library)
    for expansion in expansions:
        expansion.expand()

    comparisons = tuple(each for draft in drafts.values() for each in draft.finished())
    left_out = sum(len(draft.left_out) for draft in drafts.values())
    if not comparisons and left_out:
        raise (
            expansions[0]
            .experiment.place("max_flops")
            .error("max_flops", "every workload is above it, so nothing would run; raise it")
        )
    unused.check_effects(expansions)
    if not comparisons:
        raise (
            expansions[0]
            .experiment.place("matrix.exclude")
            .error("matrix.exclude", "it leaves no case to run; remove an entry")
        )
    inline = library.inline
    warnings = [text for each in compositions for text in each.warnings]
    warnings += [*(text for each in expansions for text in each.warnings), *origins.warnings]
    return Sweep(
        plan=Plan(overrides=tuple(overrides), comparisons=pinning.pinned(comparisons)),
        out=_out(expansions),
        sources=library.users_files(),
        launcher=_launcher(compositions),
        left_out=left_out,
        warnings=tuple(dict.fromkeys(warnings)),
        configs={inline.config: display.equivalent_file(compositions, configs)} if inline else {},
        given={key for each in expansions for key in each.contenders.given()},
    )


def _check_not_empty(composition: Composition) -> None:
    experiment = composition.experiment
    if experiment.benchmarks:
        return
    if experiment.file.file is None:
        raise ConfigError(
            "name an experiment, as in +experiment=conv_sweep. `mlbench list` shows them all. "
            f"Or name what to measure: {FORMS}"
        )
    raise experiment.place("benchmarks").error("benchmarks", "there are none; add one under this key")


def _check_count(expansions: list[Expansion]) -> None:
    count = sum(expansion.count() for expansion in expansions)
    most = max(expansion.options.max_cases for expansion in expansions)
    if count > most:
        axes = [item for expansion in expansions for item in expansion.matrix.axes.items()]
        key, axis = max(axes, key=lambda item: len(item[1].values))
        problem = f"the sweep spans {count:,} cases, over the limit of {most:,}. Split it, or raise max_cases"
        raise axis.place.error(key, problem)


def _out(expansions: list[Expansion]) -> Path | None:
    folders = list(
        dict.fromkeys(Path(os.path.expanduser(each.options.out)) for each in expansions if each.options.out)
    )
    if len(folders) > 1:
        raise ConfigError(f"out: the experiments name both {folders[0]} and {folders[1]}; give out=FOLDER")
    return folders[0] if folders else None


def _launcher(compositions: list[Composition]) -> Launcher | None:
    first, *others = (each.launcher for each in compositions)
    for other in others:
        if (first and first.config.hydra.launcher) != (other and other.config.hydra.launcher):
            raise ConfigError("hydra/launcher: the experiments differ in their launchers; run them apart")
    return first
