"""Ids, public names and the records' fields stay as each release had them. Never edit a pinned file."""

import json

import pytest

from mlbench.worker import Settings
from tests.release import snapshot

RELEASES = {path.stem: json.loads(path.read_text()) for path in snapshot.HERE.glob("*.json")}
each_release = pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    snapshot.write_project(folder)
    return folder


@pytest.mark.parametrize(
    ("line", "pinned"),
    [pytest.param(*entry, id=entry[0]) for release in RELEASES.values() for entry in release["ids"].items()],
)
def test_cases_keep_their_ids(line, pinned, project, monkeypatch):
    monkeypatch.chdir(project)
    found = snapshot.ids(line)
    assert pinned and {benchmark: found.get(benchmark) for benchmark in pinned} == pinned


@each_release
def test_public_names_and_their_parameters_remain(release):
    found = snapshot.public_names()
    assert [name for name in release["names"] if name not in found] == []
    assert {name: found[name][: len(kept)] for name, kept in release["names"].items()} == release["names"]


@each_release
def test_records_only_gain_fields(release):
    found = snapshot.record_fields()
    for name, field in release["record"].items():
        if "default" in found[name]:
            found[name]["default"] = snapshot.as_far_as(found[name]["default"], field.get("default"))
        if "enum" in field:
            # It may gain values, and loses none.
            found[name]["enum"] = [value for value in found[name]["enum"] if value in field["enum"]]
        assert found[name] == field, name


def test_a_new_record_has_every_key_of_the_releases(user):
    def keys(value, prefix=""):
        nested = (keys(item, f"{prefix}{key}.") for key, item in value.items() if isinstance(item, dict))
        return {prefix + key for key in value}.union(*nested)

    old = json.loads((snapshot.ARCHIVE / "results.jsonl").read_text().splitlines()[1])
    overrides = ["only=stem_7x7", "batch_size=1", "backend=numpy", "tag=a,b", "measure=quick"]
    new = user.sweeps("+experiment=conv_sweep", *overrides)[1]
    assert {key for key in keys(old) - keys(new) if not key.startswith(("versions.", "notes."))} == set()


def test_defaults_never_change():
    """An id leaves out what is at its default, so another default would give an old id to other work."""
    old = json.loads((snapshot.ARCHIVE / "plan.json").read_text())["comparisons"][0]["cases"][0]["settings"]
    now = Settings("tf", compile="graph", batch_size=1)
    assert {key: getattr(now, key) for key in old if key != "ipu"} == {
        k: v for k, v in old.items() if k != "ipu"
    }
