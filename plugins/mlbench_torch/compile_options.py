"""What the setting `compile_options` means to torch.compile. The controller imports this module too."""

from __future__ import annotations

from typing import Any, Mapping

ARGUMENTS = ("mode", "fullgraph", "dynamic", "backend")


def split(options: Mapping[str, Any], whole: bool = False) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of torch.compile, and Inductor's options."""
    arguments = {key: value for key, value in options.items() if key in ARGUMENTS}
    others = {key: value for key, value in options.items() if key not in ARGUMENTS}
    return {"fullgraph": whole, "dynamic": False, **arguments}, others
