"""`--cfg`: print the composed config."""

from typing import Any

import yaml

from mlbench.cli.flags import Flags
from mlbench.errors import ConfigError, unknown
from mlbench.planning import display


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> Any:
        """A shape or an axis reads best on one line."""
        flat = not any(isinstance(item, list | dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=flat)


Dumper.add_representer(list, Dumper.represent_list)


def show(given: Flags) -> int:
    configs: list[Any] = display.composed(given.overrides, given.config_dirs, given.cfg or "job")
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
