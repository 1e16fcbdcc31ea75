"""What an interpreter has installed. It also runs as a script by itself, so it imports nothing of ours."""

from __future__ import annotations

import platform
import re
from importlib import metadata
from typing import Any


def take() -> dict[str, Any]:
    packages: dict[str, str] = {}
    for distribution in metadata.distributions():
        # Not `distribution.metadata`, which parses each package's whole description as well.
        text = next(filter(None, map(distribution.read_text, ("METADATA", "PKG-INFO", ""))), "")
        name, version = (re.search(rf"^{key}: *(\S+)", text, re.M | re.I) for key in ("Name", "Version"))
        if name and version:
            # The first on the path is the one that an import finds.
            packages.setdefault(re.sub(r"[-_.]+", "-", name[1]).lower(), version[1])
    return {"python": platform.python_version(), "packages": dict(sorted(packages.items()))}
