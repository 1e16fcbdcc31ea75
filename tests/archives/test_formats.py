"""Real archives of each format, which every later release must open whole. Never edit them."""

import json
import shutil
from pathlib import Path

import pytest

import mlbench
from mlbench.engine.host import environment, machine
from mlbench.results.packing import unpack
from tests.release.snapshot import as_far_as

FORMAT_1 = Path(__file__).parent / "format1/conv_sweep"


def test_format_1_opens_whole():
    archive = mlbench.load(FORMAT_1)
    assert (archive.problems, archive.missing, len(archive.records)) == ((), 0, 16)
    assert [case.id for case in archive.plan.cases] == [record.id for record in archive.records]
    for record, line in zip(
        archive.records, (FORMAT_1 / "results.jsonl").read_text().splitlines(), strict=True
    ):
        written = json.loads(line)
        assert as_far_as(record.model_dump(mode="json"), written) == written


def test_format_1_can_be_shown_and_gated(user):
    assert "depthwise_3x3" in user.types("show", FORMAT_1)
    user.types("compare", FORMAT_1, FORMAT_1)
    user.types("compare", FORMAT_1, "--by", "backend", status=3)


def test_format_1_replays_with_the_code_that_it_carries(user):
    packed = FORMAT_1.with_name("own_code.mlbench.zip")
    assert "files/kernels.py" in user.types("replay", packed, "out=out")
    before = [(record.id, record.checksums, "ok") for record in mlbench.load(packed).records]
    assert [(record["id"], record["checksums"], record["status"]) for record in user.records()] == before


def interrupted(source, folder):
    """A copy that lacks its last comparison, as if it had been run here with the versions that are here."""
    if source.is_dir():
        shutil.copytree(source, folder)
    else:
        unpack(source, folder)
    *kept, _, _ = (json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines())
    here = {"hardware": environment.hardware("cpu"), "cpus": machine.default_threads()}
    (folder / "results.jsonl").write_text("".join(json.dumps(record | here) + "\n" for record in kept))
    (folder / "environment.json").write_text(json.dumps(environment.describe([], {})))
    plan = json.loads((folder / "plan.json").read_text())
    plan["comparisons"][-1]["measure"] |= {"seconds": 0.02, "processes": 1}
    (folder / "plan.json").write_text(json.dumps(plan))


@pytest.mark.parametrize("name", ["conv_sweep", "own_code.mlbench.zip"])
def test_format_1_resumes(user, name):
    source = FORMAT_1.with_name(name)
    interrupted(source, user.folder / "out")
    assert "Comparisons to run: 1" in user.types("resume", "out")
    before, after = (
        {r.id: (r.checksums, r.status) for r in mlbench.load(each).records}
        for each in (source, user.folder / "out")
    )
    assert after == before
