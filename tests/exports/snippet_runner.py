"""Runs a snippet with mlbench out of reach: in a fork of a shared server, or as a script on its own."""

import json
import os
import sys
from pathlib import Path
from unittest import mock


def run(request):
    """The values of the expressions in `probes` once the lines have run."""
    os.chdir(request["folder"])
    # Paddle's compiler reads the source.
    script = Path("lines.py").absolute()
    script.write_text(request["source"])
    ours = [name for name in sys.modules if name.startswith("mlbench")]
    scope = {"__name__": "__main__"}
    with mock.patch.dict(sys.modules, dict.fromkeys([*ours, "mlbench"])):
        exec(request.get("before", ""), {})
        exec(compile(request["source"], script, "exec"), scope)
        found = [eval(probe, scope) for probe in request["probes"]]
        return json.dumps(found, default=_plain)


def _plain(tensor):
    return (tensor if hasattr(tensor, "tolist") else tensor.numpy()).tolist()


if __name__ == "__main__":
    print(run(json.load(sys.stdin)))
