import csv
import io
import json
import math

import numpy as np
import pytest
from rich.cells import cell_len
from rich.console import Console

from mlbench.reporting import dashboard, exports
from mlbench.reporting.console import show
from mlbench.reporting.sections import arrange
from mlbench.results.history import lines
from mlbench.results.tidy import frame
from tests.reporting.rates import POINTS, STEP, jumps, marks, ramp
from tests.reporting.simulate import archive, changed, eventful, failed, history, lossy, save, stalling
from tests.user import command


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def places(line):
    return [(step.before.position.index, step.after.position.index) for step in line.steps]


def shown(records, width=120, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    show(archive(records), Console(file=stream, width=width, color_system=None))
    stream.seek(0)
    return stream.read()


def row(text, record):
    return next(line for line in text.splitlines() if line.startswith(record.position.label))


@pytest.mark.parametrize(
    ("levels", "most"),
    [
        (0 * POINTS, 0.03),
        (math.log(1.3) * POINTS / 63, 0.03),
        (math.log(1.03) * (POINTS >= 30), 0.03),
        (ramp(20), 0.1),
    ],
    ids=["level", "drifting", "a step under the threshold", "a ramp between levels"],
)
def test_a_line_without_a_step_is_rarely_marked(rng, levels, most):
    assert np.mean([bool(marks(rng, levels)) for _ in range(100)]) <= most


def test_a_step_is_nearly_always_marked_at_its_place_and_nowhere_else(rng):
    found = [(at, marks(rng, STEP * (at <= POINTS))) for at in rng.integers(1, 64, 100)]
    assert np.mean([marked == [at] for at, marked in found]) >= 0.93
    assert np.mean([marked not in ([], [at]) for at, marked in found]) <= 0.02


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (STEP * ((POINTS >= 20) & (POINTS < 40)), [20, 40]),
        (2 * STEP * (POINTS == 30), [30, 31]),
        (STEP * (POINTS >= 30) + math.log(1.3) * POINTS / 63, [30]),
        (2 * STEP * np.clip(POINTS - 29, 0, 4), [30, 31, 32, 33]),
    ],
    ids=["undone", "a spike", "on a drift", "stairs"],
)
def test_several_changes_are_told_apart(rng, levels, expected):
    assert np.mean([marks(rng, levels) == expected for _ in range(30)]) >= 0.85


def test_one_disturbed_process_makes_no_step(rng):
    logs = rng.normal(0, 0.01, (64, 5))
    logs[10, 0] += 2
    logs[30:50, 3] += 0.5
    assert jumps(logs) == []


def test_a_step_among_noisy_points_says_that_its_place_is_uncertain(rng):
    logs = rng.normal(0, 0.005, (20, 5)) + STEP * (np.arange(20) >= 10)[:, None]
    logs[10] += [-0.5, 0.5, -0.3, 0.3, 0]
    (jump,) = jumps(logs)
    assert (jump.earliest, jump.latest) == (10, 11)


def test_lines_are_by_workload_and_other_settings_with_points_in_order(rng):
    records = [
        *history(rng, [1, 1, 2], noise=0)[::-1],
        *history(rng, [1, 1, 1], backend="jax"),
        *history(rng, [3, 1, 1], benchmark="relu"),
    ]
    found = lines(records)
    assert [places(line) for line in found] == [[(1, 2)], [], [(0, 1)]]
    assert [point.ratio and point.ratio.value for point in found[0].points] == [None, 1, pytest.approx(2)]
    assert lines(eventful()) == []


def test_the_anchor_is_the_baseline_or_else_the_first_that_ran(rng):
    records = [changed(each, is_baseline=False, ratio=None) for each in history(rng, [1, 2, 4])]
    records[0] = failed(records[0], "unavailable", "No wheel.")
    (line,) = lines(records)
    assert line.anchor is records[1]
    assert line.points[2].ratio.value == pytest.approx(2, rel=0.03)
    records[2] = changed(records[2], is_baseline=True)
    assert lines(records)[0].anchor is records[2]


def test_a_step_over_missing_points_says_so_and_names_the_other_packages(rng):
    records = history(rng, [1, 1, 1, 1.5, 1.5], "install")
    records[2] = failed(records[2], "unavailable", "No wheel.")
    packages = {"numpy": "2.3.0", "six": "1.1"}
    records[3] = changed(records[3], installed={"packages": packages, "named": ["numpy"]})
    (line,) = lines(records)
    assert places(line) == [(1, 3)]
    text = " ".join(shown(records).split())
    assert "could not be judged: 2.2.0. Other packages changed too: six 1.0 to 1.1." in text


def test_a_change_of_status_is_marked_and_a_wrong_result_has_no_ratio(rng):
    records = history(rng, [1, 1, 0.1, 0.1, 1])
    records[2:4] = [changed(each, status="mismatch", reason="Wrong.") for each in records[2:4]]
    (line,) = lines(records)
    assert places(line) == [(1, 2), (3, 4)]
    assert [step.change for step in line.steps] == [None, None]
    assert row(shown(records), records[2]).split()[-2:] == ["mismatch", "◆"]


def test_there_is_no_ratio_or_step_between_points_that_were_not_compared(rng):
    records = history(rng, [1, 1, 2, 2, 3, 3])
    for place in range(2, 6):
        ratio = records[place].ratio.model_dump() | {"checked": False}
        records[place] = changed(records[place], ratio=ratio, check={"against": "peers", "group": "1"})
    assert places(*lines(records)) == [(3, 4)]
    assert row(shown(records), records[2]).endswith("not compared")
    assert "No two of them were shown" in shown(history(rng, [1, 2], check={}))


def test_the_note_stalls_makes_no_step_by_itself(rng):
    records = [stalling(each, 1.2 if place else 1) for place, each in enumerate(history(rng, [1] * 6))]
    records[:3] = [changed(each, notes={}) for each in records[:3]]
    assert places(*lines(records)) == [(0, 1)]


def test_processes_on_a_busy_machine_count_for_less(rng):
    records = history(rng, [1] * 4 + [1.2] * 4)
    for place, each in enumerate(records):
        samples = np.array(each.samples) * np.exp(rng.normal(0, [[0.5], [0.5], [0], [0], [0]]))
        records[place] = changed(each, samples=samples.tolist(), steal=[0] * 5, load=[0.6, 0.6, 0, 0, 0])
    assert places(*lines(records)) == [(3, 4)]
    assert places(*lines([changed(each, load=[0] * 5) for each in records])) == []


def test_one_process_gives_no_interval_and_no_mark(rng):
    text = shown(history(rng, [1, 1, 3, 3], processes=1))
    assert "One process gives no intervals" in text
    assert not {"▲", "±", "("} & set(text)


@pytest.mark.parametrize("width", [80, 120])
def test_the_table_has_a_row_for_each_commit_and_fits(rng, width):
    records = history(rng, [1] * 32 + [1.2] * 32)
    subject = "\x1b[31m[bold]融合 " + "the bias " * 20
    records[32] = changed(records[32], commit=records[32].commit.model_dump() | {"subject": subject})
    records[4:14] = [failed(r, "unavailable", f"{r.commit.hash} cannot be built.") for r in records[4:14]]
    records = [changed(each, versions={"mine": f"1.{place}"}) for place, each in enumerate(records)]
    text = shown(records, width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert len(text.splitlines()) < 64 + 18
    assert "[bold]融合 the bias" in row(text, records[32])
    assert row(text, records[32]).endswith("▲ +20%")
    assert text.count("cannot be built") == text.count("mlbench bisect") == 1
    assert "mine 1.0 and 63 other versions" in text


def test_a_plain_terminal_gets_the_bars_and_marks_too(rng):
    records = history(rng, [1, 2], noise=0)
    assert row(shown(records, encoding="ascii"), records[1]).endswith("#  ^ +100%")


def test_a_lossy_point_has_its_quality_beside_its_time(rng):
    records = [lossy(each, 0.991) for each in history(rng, [1, 1])]
    assert "lossy cos 0.991" in row(shown(records, 80), records[1])


def test_the_working_tree_has_a_ratio_but_no_step(rng):
    *records, tree = history(rng, [1, 1, 2], noise=0)
    records.append(changed(tree, position=None, contender={"backend": "torch", "rev": "."}))
    assert places(*lines(records)) == []
    assert "2.000×" in shown(records).partition("Beside the range")[2]


def test_other_contenders_meet_the_ends_and_the_fastest_must_beat_every_point(rng):
    *records, rival = history(rng, [1, 0.1, 1, 0.5])
    records.append(changed(rival, position=None, backend="jax", contender={"backend": "jax", "rev": None}))
    (section,) = arrange(records)
    assert list(section.ends.rows[0].records.values()) == [records[0], records[2], records[3]]
    table = shown(records, 160).partition("The ends of the range")[2]
    assert "jax" in table
    assert table.count("*") == table.count("* clearly fastest")


def test_markdown_has_a_row_for_each_commit(rng):
    records = history(rng, [1, 1, 2], noise=0)
    records[2] = changed(records[2], commit=records[2].commit.model_dump() | {"subject": "a|<b>"})
    text = exports.as_markdown(archive(records)).decode()
    assert "| commit | subject | time | ratio | step | check |" in text
    assert "| a\\|&lt;b&gt; | 20.00 ms ±0.1% | 2.000× (2.000–2.000) | ▲ +100% |" in text


def test_tables_carry_the_place_and_only_the_named_packages(rng):
    records = history(rng, [1, 1]) + history(rng, [1, 1], "install", "relu")
    commit, _, _, release = csv.DictReader(io.StringIO(exports.as_csv(archive(records)).decode()))
    assert (commit["commit.hash"], commit["series"]) == (records[0].commit.hash, records[0].series)
    assert (release["position.label"], release["installed.named"]) == ("2.1.0", '{"numpy": "2.1.0"}')
    assert not any("six" in key for key in release)
    assert frame(records)["position.index"].tolist() == [0, 1, 0, 1]
    assert "position.index" not in frame(eventful())


def entries(records):
    return json.loads(dashboard.as_json(archive(records)))


def test_the_dashboard_gets_each_ok_time_in_milliseconds(tmp_path):
    command("export", save(tmp_path / "sweep", eventful()), "-o", str(tmp_path / "out.json"))
    found = json.loads((tmp_path / "out.json").read_text())
    passed = [each for each in eventful() if each.status == "ok"]
    assert [(e["value"], e["unit"]) for e in found] == [(r.seconds.median * 1000, "ms") for r in passed]
    assert len({entry["name"] for entry in found}) == len(passed)
    margin = passed[0].seconds.high - passed[0].seconds.median
    assert float(found[0]["range"].removeprefix("± ")) == pytest.approx(margin * 1000, rel=0.05)


def test_a_dashboard_name_outlasts_new_commits_variants_and_failures(rng):
    old, new = history(rng, [1, 1])
    alone = changed(old, series="0123456789abcdef", contender={"backend": "torch"})
    later = changed(new, series=alone.series, axes={"n": 1}, contender={"variant": "a", "rev": "."})
    variant = changed(later, id="other", series="fedcba9876543210", contender={"variant": "b", "rev": "."})
    main = changed(old, series=alone.series, contender={"variant": "a", "rev": "abc1234"})
    name = "sweep/conv on torch infer float32 [01234567]"
    assert [entry["name"] for entry in entries([alone])] == [name]
    names = [entry["name"] for entry in entries([main, later, variant])]
    assert names == [f"{name} rev=abc1234", name, name.replace("01234567", "fedcba98")]
    assert entries([main, failed(later, "error", "Broken.")])[0]["name"] == names[0]
