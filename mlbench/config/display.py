"""A composed config as YAML, with the command line applied and no name substituted."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from mlbench.config import inline
from mlbench.config.composition import Composition, Configs
from mlbench.config.experiment import Experiment
from mlbench.config.library import Library
from mlbench.config.reading.nested import merged, root, under
from mlbench.core import catalog
from mlbench.errors import Invalid


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> Any:
        """A shape or an axis reads best on one line."""
        flat = not any(isinstance(item, list | dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=flat)


Dumper.add_representer(list, Dumper.represent_list)


def as_yaml(*configs: Any) -> str:
    text = yaml.dump_all(configs, Dumper=Dumper, sort_keys=False, allow_unicode=True)
    # YAML marks the end of a document that is one bare value.
    return text.replace("\n...\n", "\n")


def equivalent_file(compositions: Sequence[Composition], configs: Configs) -> str:
    """The text of an experiment file that has the cases of an inline experiment and its overrides."""
    experiment = compositions[0].experiment
    given = {
        key: axis
        for key, axis in experiment.axes.items()
        if key != "out" and (axis.place.file in (None, inline.PATH) or "experiment" in axis.place.file.parts)
    }
    # A preset keeps its name, unless one of its keys is set beside it.
    spelt_out = {root(key) for key in given if "." in key}
    config = _job(replace(experiment, axes=given), configs, spelt_out)
    config = {key: value for key, value in config.items() if value not in ("", {})}
    swept = "".join(f"# The sweep over {key} needs the command line.\n" for key in experiment.choices)
    return swept + as_yaml(config)


def composed(overrides: Sequence[str], config_dirs: Sequence[Path], part: str) -> list[dict[str, Any]]:
    """One config for each composition. `part` is Hydra's `job`, `hydra` or `all`."""
    configs = Configs(Library(config_dirs))
    found = []
    for composition in configs.compose(overrides):
        config: dict[str, Any] = {}
        if part != "job":
            node = configs.hydra.hydra_config(composition.hydra_overrides).hydra
            config["hydra"] = OmegaConf.to_container(node)
        if part != "hydra":
            try:
                config |= _job(composition.experiment, configs, catalog.GROUPS)
            except Invalid as invalid:
                raise composition.experiment.error(invalid) from invalid
        found.append(config)
    return found


def _job(experiment: Experiment, configs: Configs, spelt_out: Collection[str]) -> dict[str, Any]:
    """The presets of the groups in `spelt_out` are replaced by their settings."""
    config: dict[str, Any] = {"description": experiment.description}
    matrix: dict[str, Any] = {}
    for key, axis in experiment.axes.items():
        if axis.as_text and not experiment.may_be_own(root(key)):
            axis = replace(axis, values=axis.as_text)
        value = axis.values[0]
        if len(axis.values) > 1 and key != "only":
            matrix[key] = list(axis.values)
        elif key in spelt_out and key in catalog.GROUPS and isinstance(value, str):
            for name, item in configs.preset(key, value).items():
                config = merged(config, under(name, item))
        elif axis.section or root(key) not in (*catalog.NAMES, "args"):
            config = merged(config, {"params": under(key, value)})
        else:
            config = merged(config, under(key, list(axis.values) if len(axis.values) > 1 else value))
    if experiment.exclude:
        matrix["exclude"] = experiment.exclude
    return config | {"matrix": matrix, "benchmarks": experiment.benchmarks}
