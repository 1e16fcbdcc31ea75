"""`--cfg` and `mlbench schema`: the composed config, and the JSON Schema of experiment files."""

import argparse
import json
from typing import Any

from mlbench.cli.arguments import CONFIG_PARTS
from mlbench.config import display, schema
from mlbench.errors import ConfigError, unknown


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
    print(display.as_yaml(*configs), end="")
    return 0
