"""What an interpreter has installed. It also runs as a script by itself, so it imports nothing of ours."""

from __future__ import annotations

import platform
import re
from importlib import metadata
from typing import Any


def take() -> dict[str, Any]:
    packages: dict[str, str] = {}
    for distribution in metadata.distributions():
        facts = distribution.metadata
        if "Name" in facts:
            # The first on the path is the one that an import finds.
            packages.setdefault(re.sub(r"[-_.]+", "-", facts["Name"]).lower(), facts["Version"])
    return {"python": platform.python_version(), "packages": dict(sorted(packages.items()))}
