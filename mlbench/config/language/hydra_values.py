"""What `${hydra:KEY}` stands for. A whole sweep counts as one job of Hydra's."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from mlbench.errors import Invalid, unknown

OUTPUT_DIR = "runtime.output_dir"
DIRNAME = "job.override_dirname"


@dataclass(frozen=True)
class HydraValues:
    # Composing takes a tenth of a second, and few experiments need it.
    compose: Callable[[], DictConfig]
    # The overrides as they were typed.
    overrides: Sequence[str]
    # The values of `out` and of the groups of presets, which mlbench resolves without Hydra.
    settings: Mapping[str, Sequence[Any]]
    # Holds OmegaConf's cache for the sweep, so that `${now:...}` is one moment throughout.
    cache: DictConfig

    @functools.cached_property
    def _node(self) -> dict[str, Any]:
        return cast(dict[str, Any], OmegaConf.to_container(self.compose().hydra, enum_to_str=True))

    def written(self, path: str, key: str) -> Any:
        """The value at a path such as `runtime.cwd`, with its references unresolved. `key` refers to it."""
        group = path.removeprefix("runtime.choices.")
        if path == OUTPUT_DIR:
            if not any(self.settings.get("out", ())):
                raise Invalid(key, f"${{hydra:{path}}} needs a folder that is known ahead; give out=FOLDER")
            return self.settings["out"][0]
        if group not in (path, "out") and group in self.settings:
            if len(self.settings[group]) > 1:
                raise Invalid(
                    key, f"${{hydra:{path}}} must have one value, and this sweep has several of {group}"
                )
            return self.settings[group][0]
        value: Any = self._node
        for part in re.findall(r"[\w/@-]+", path):
            if isinstance(value, list) and part.isdecimal() and int(part) < len(value):
                value = value[int(part)]
            elif isinstance(value, dict) and part in value:
                value = value[part]
            else:
                problem = unknown("key", part, value if isinstance(value, dict) else ())
                raise Invalid(key, f"in ${{hydra:{path}}}, {problem}")
        if value == "???":
            raise Invalid(key, f"${{hydra:{path}}} has no value: mlbench plans a sweep before any job starts")
        return value

    def literal(self, path: str) -> Any:
        """The value at a path whose text is not to be resolved further, or None for any other path."""
        own = [word for word in self.overrides if not _key(word).startswith(("hydra.", "hydra/"))]
        if path == "overrides.task":
            return own
        if path != DIRNAME:
            return None
        rule = self._node["job"]["config"]["override_dirname"]
        # `out` stands for hydra.run.dir, which Hydra leaves out too.
        kept = [
            word for word in own if _key(word) not in ("out", *rule["exclude_keys"]) and DIRNAME not in word
        ]
        return rule["item_sep"].join(sorted(kept)).replace("=", rule["kv_sep"])


def _key(word: str) -> str:
    return re.split("[=@]", word.lstrip("+~"))[0]
