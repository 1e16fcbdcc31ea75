"""The files and commands of the guide. As a script it runs them, and prints what the guide should show.

A block with a title is a file that the reader saves. A `sh` block has commands, and a `console` block has
commands after `$ `, each followed by its output. `tests/test_guide.py` runs them all.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

GUIDE = Path(__file__).with_name("guide.md").read_text(encoding="utf-8")
TASKS = dict(re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", GUIDE, re.M | re.S))
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.M | re.S)
READERS_MODEL = """
<ir_version: 9, opset_import: ["": 20]>
classify (float[batch, 1000] logits) => (float[batch, 1000] shares) { shares = Softmax(logits) }
"""


def commands(text):
    """Each command, with the output that is shown for it."""
    for language, title, body in BLOCK.findall(text):
        if language == "console":
            yield from re.findall(r"^\$ (.+?)\n(.*?)(?=^\$ |\Z)", body, re.M | re.S)
        elif language == "sh" and not title:
            yield from ((line, "") for line in body.splitlines())


class Reader:
    """A shell in a folder that has the guide's files. What pip installs stays in that folder."""

    def __init__(self, folder, guide=GUIDE):
        self.folder, self.status = Path(folder), 0
        for _, title, body in BLOCK.findall(guide):
            if title:
                self.save(title, body)
        onnx.save(onnx.parser.parse_model(READERS_MODEL), self.folder / "model.onnx")
        installed = str(self.folder / "installed")
        self.variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": installed,
            "PIP_TARGET": installed,
            # pip reads this one the wrong way round: it builds with the hatchling that is installed.
            "PIP_NO_BUILD_ISOLATION": "0",
            "PIP_NO_INDEX": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            **{f"GIT_{role}_NAME": "reader" for role in ("AUTHOR", "COMMITTER")},
            "EMAIL": "reader@example.com",
        }
        self.types("sh -e make_history.sh").check_returncode()

    def save(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def types(self, command):
        ended = subprocess.run(
            ["bash", "-c", f"(exit {self.status}); {command}"],
            cwd=self.folder,
            env=os.environ | self.variables,
            capture_output=True,
            text=True,
        )
        self.status = ended.returncode
        return ended


if __name__ == "__main__":
    reader = Reader(tempfile.mkdtemp(prefix="guide-"))
    reader.variables |= {"TERM": "dumb", "COLUMNS": "120", "LINES": "50"}
    print("The archives are kept in", reader.folder)
    for task in sys.argv[1:] or TASKS:
        for command, shown in commands(TASKS[task]):
            if shown or command.startswith("pip"):
                # `script` gives it a terminal, since piped tables are wider than a page.
                typed = shlex.quote(f"(exit {reader.status}); {command} 2>/dev/null")
                ended = reader.types(f"SHELL=bash script --quiet --return --command {typed} /dev/null")
                print(f"$ {command}\n{ended.stdout}", end="", flush=True)
