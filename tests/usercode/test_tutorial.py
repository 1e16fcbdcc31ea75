"""The tutorial, followed from an empty folder. A block with a title is a file that the reader saves."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.user import User

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.M | re.S)


def test_the_tutorial_works_as_written(tmp_path):
    user = User(tmp_path, cold=True)
    shutil.rmtree(user.folder / "conf")
    for language, title, text in BLOCK.findall(PAGE.read_text()):
        if title:
            user.write(title, text)
            continue
        assert language == "sh"
        for program, *words in map(shlex.split, text.splitlines()):
            if program == "python":
                subprocess.run([sys.executable, *words], cwd=user.folder, check=True)
            else:
                assert program == "mlbench"
                user.types(*words, *(["measure=quick"] if words[0].startswith("+") else []))

    records = [record for file in user.folder.rglob("results.jsonl") for record in user.records(file.parent)]
    assert {(record["kind"], record["status"], record["check"]["against"]) for record in records} == {
        ("op", "ok", "reference"),
        ("function", "ok", "reference"),
        ("factory", "ok", "peers"),
        ("file", "ok", "reference"),
    }
    assert list((user.folder / "results").glob("*.html"))
