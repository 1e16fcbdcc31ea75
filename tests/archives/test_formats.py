"""Real archives of each format, which every later release must open whole. Never edit them."""

import json
from pathlib import Path

import mlbench

FORMAT_1 = Path(__file__).parent / "format1/conv_sweep"


def test_format_1_opens_whole():
    archive = mlbench.load(FORMAT_1)
    assert (archive.problems, archive.missing, len(archive.records)) == ((), 0, 16)
    assert [case.id for case in archive.plan.cases] == [record.id for record in archive.records]
    for record, line in zip(
        archive.records, (FORMAT_1 / "results.jsonl").read_text().splitlines(), strict=True
    ):
        written = json.loads(line)
        assert {
            key: value for key, value in record.model_dump(mode="json").items() if key in written
        } == written


def test_format_1_can_be_shown_and_gated(user):
    assert "depthwise_3x3" in user.types("show", FORMAT_1)
    user.types("compare", FORMAT_1, FORMAT_1)
    user.types("compare", FORMAT_1, "--by", "backend", status=3)


def test_format_1_replays_with_the_code_that_it_carries(user):
    packed = FORMAT_1.with_name("own_code.mlbench.zip")
    assert "files/kernels.py" in user.types("replay", packed, "out=out")
    before = [(record.id, record.checksums, "ok") for record in mlbench.load(packed).records]
    assert [(record["id"], record["checksums"], record["status"]) for record in user.records()] == before
