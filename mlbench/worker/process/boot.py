"""The script that starts a server or a spawned worker, in any interpreter. Its orders come on standard input.

That interpreter is shown mlbench's own packages and nothing else of the controller's environment.
"""

from __future__ import annotations

import gc
import importlib.machinery
import json
import sys
from typing import Any


class OwnPackages:
    """Imports the named top-level packages from the given folders."""

    def __init__(self, folders: dict[str, str]) -> None:
        self.folders = folders

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        # Submodules too, since the finder of an editable install may claim them by their whole names.
        folder = self.folders.get(name.partition(".")[0])
        return importlib.machinery.PathFinder.find_spec(name, path or [folder]) if folder else None


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    # Python puts this script's folder first, where its modules would hide others of the same name.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    # A commit's built package. On the path it also has its own metadata, such as its version.
    sys.path[:0] = orders.get("path", [])
    sys.meta_path.insert(0, OwnPackages(orders["packages"]))
    # Until the imports are done: see `server.main`.
    gc.disable()
    from mlbench.worker.process import server

    server.main(orders)


if __name__ == "__main__":
    main()
