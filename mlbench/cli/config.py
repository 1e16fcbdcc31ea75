"""`--cfg` and `mlbench schema`: the composed config, and the JSON Schema of experiment files."""

import argparse
import json
from typing import Any

import yaml

from mlbench.cli.arguments import CONFIG_PARTS
from mlbench.config import display, schema
from mlbench.errors import ConfigError, unknown


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> Any:
        """A shape or an axis reads best on one line."""
        flat = not any(isinstance(item, list | dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=flat)


Dumper.add_representer(list, Dumper.represent_list)


def schema_command(options: argparse.Namespace) -> int:
    print(json.dumps(schema.experiment(), indent=2))
    return 0


def show(given: argparse.Namespace) -> int:
    if not given.cfg:
        raise ConfigError("--package goes with --cfg, as in --cfg job --package measure")
    if given.cfg not in CONFIG_PARTS:
        raise ConfigError(f"--cfg takes job, hydra or all, not {given.cfg!r}")
    configs: list[Any] = display.composed(given.overrides, given.config_dir, given.cfg)
    for key in given.package.split(".") if given.package else ():
        for config in configs:
            if not isinstance(config, dict) or key not in config:
                raise ConfigError(
                    f"--package: {unknown('key', key, config if isinstance(config, dict) else ())}"
                )
        configs = [config[key] for config in configs]
    text = yaml.dump_all(configs, Dumper=Dumper, sort_keys=False, allow_unicode=True)
    # YAML marks the end of a document that is one bare value.
    print(text.replace("\n...\n", "\n"), end="")
    return 0
