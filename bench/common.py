"""What the parts share. Each runs in an empty folder of its own."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import mlbench
from mlbench.results.records import Record

PEERS = Path(__file__).parent / "peers"


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    peer: str
    target: str
    holds: bool


def experiment(name: str, text: str) -> str:
    """Write an experiment, and return the override that picks it."""
    Path("conf/experiment").mkdir(parents=True, exist_ok=True)
    Path(f"conf/experiment/{name}.yaml").write_text(text)
    return f"+experiment={name}"


def sweep(*overrides: str) -> Sequence[Record]:
    records = mlbench.run(overrides).records
    if failed := [record for record in records if record.status != "ok"]:
        raise RuntimeError(f"{failed[0].benchmark}: {failed[0].reason}")
    return records


def peer(script: str, *arguments: object) -> str:
    command = [sys.executable, str(PEERS / script), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def hog() -> Iterator[None]:
    with subprocess.Popen([sys.executable, PEERS / "hog.py"]) as process:
        try:
            yield
        finally:
            process.kill()
