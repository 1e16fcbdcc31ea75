import io
import math
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from mlbench.core.plan import Comparison
from mlbench.errors import ConfigError, MlbenchError
from mlbench.reporting.plots import fonts, picture, sheet
from mlbench.reporting.plots.choosing import Choice
from mlbench.results import times
from mlbench.results.archive import load
from mlbench.results.bisection import Bisection, Line, Pair, Search
from tests.reporting.simulate import (
    archive,
    changed,
    comparison,
    crowded,
    decoding,
    eventful,
    failed,
    history,
    quantised,
    save,
    stalling,
)
from tests.user import command

OLD = Path(__file__).parents[1] / "archives" / "format1"


class Drawn:
    """A figure, caught on its way to the file."""

    def __init__(self, figure):
        self.figure, self.axes = figure, figure.axes
        self.lines = [text.get_text() for text in figure.texts]
        self.text = " ".join(self.lines)

    def points(self, label, chart=0):
        own = [line for line in self.axes[chart].lines if line.get_label() == label]
        return [(x, y) for line in own for x, y in line.get_xydata().tolist() if not math.isnan(x + y)]

    def rows(self, label, chart=0):
        """The values in a chart of rows, from the top down."""
        return [x for x, _ in sorted(self.points(label, chart), key=lambda point: point[1])]


@pytest.fixture
def figures(monkeypatch):
    caught = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: caught.append(Drawn(figure)))
    return caught


@pytest.fixture
def draw(figures):
    def drawn(records, cases=None, **flags):
        picture.of_sweep(archive(records, cases=cases), Choice(**flags), "png")
        return figures[-1]

    return drawn


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_ratios_are_the_records_own_with_their_intervals_and_mean(draw, rng):
    records = comparison(rng, "a", {"tf": 1, "jax": 2}) + comparison(rng, "b", {"tf": 1, "jax": 0.125})
    a, b = records[1].ratio, records[3].ratio
    drawn = draw(records)
    mean = [math.sqrt(getattr(a, name) * getattr(b, name)) for name in ("value", "low", "high")]
    assert drawn.rows("solid") == pytest.approx([1, a.value, 1, b.value, mean[0]])
    assert drawn.rows("intervals") == pytest.approx([a.low, a.high, b.low, b.high, *mean[1:]])
    assert drawn.axes[0].get_xscale() == "log"
    for words in "time relative to tf", "overall (2 workloads)", "95% intervals", "Simulated CPU, 2 CPUs":
        assert words in drawn.text


def test_a_point_is_level_with_its_name_and_figure(draw, rng):
    drawn = draw(comparison(rng, "a", {"tf": 1, "jax": 2, "torch": 4}, processes=1))
    height = {
        text.get_text(): text.get_transform().transform(text.get_position())[1] for text in drawn.figure.texts
    }
    for point, name, figure in zip(
        drawn.points("solid")[1:], ("jax", "torch"), ("2.0×", "4.0×"), strict=True
    ):
        assert (
            height[name]
            == height[figure]
            == pytest.approx(drawn.axes[0].transData.transform(point)[1], abs=6)
        )
    assert not drawn.points("intervals") and "has no interval" in drawn.text and "95%" not in drawn.text


def test_rules_part_the_rows_only_where_names_wrap(draw, rng):
    def rules(records):
        return sum(line.get_color() == sheet.FAINT for line in draw(records, kind="times").axes[0].lines)

    assert (rules(crowded()[:9]), rules(comparison(rng, "a", {"tf": 1, "jax": 2}))) == (8, 0)


def test_a_note_on_latency_casts_no_doubt_on_a_time(draw, rng):
    notes = dict.fromkeys(("latency", "latency_load", "latency_clock"), "About single calls.")
    drawn = draw(comparison(rng, "a", {"tf": 1, "jax": 2}, notes=notes))
    assert len(drawn.points("solid")) == 2 and "single calls" not in drawn.text


def test_what_failed_or_is_unranked_is_named_and_has_no_number(draw):
    records = eventful()
    drawn = draw(records, cases=20, kind="times")
    good = [record.seconds.median for record in records if record.ranked and not record.notes]
    assert (drawn.rows("solid"), drawn.rows("hollow")) == (good, [records[1].seconds.median])
    assert {"mismatch", "unranked", "timeout", "unsupported", "drift"} <= set(drawn.lines)
    assert "97.2 ms" not in drawn.text
    assert "It took over 600 s." in drawn.text and "No record for 2 of 20" in drawn.text


def test_lossy_cases_and_their_means_are_hollow_and_say_so(draw):
    records = quantised()
    drawn = draw(records)
    assert drawn.rows("hollow") == pytest.approx([records[i].ratio.value for i in (3, 5, 9, 3, 5)])
    assert {"lossy cos 0.981", "mismatch, cos 0.620", "lossy, ok in 1 of 2"} <= set(drawn.lines)


def test_without_a_ratio_that_counts_it_draws_the_times_that_count(draw, rng):
    steady, paused = comparison(rng, "a", {"tf": 1, "jax": 2}, check={"against": "none"})
    paused = stalling(paused, 3)
    drawn = draw([steady, paused])
    assert drawn.rows("hollow") == pytest.approx([1, 6], rel=0.02)
    assert "not compared, unchecked, stalls" in drawn.text and "×" not in drawn.text


def test_a_rival_of_a_failed_baseline_has_a_time_and_no_point(draw, rng):
    baseline, rival = comparison(rng, "b", {"tf": 1, "jax": 7})
    records = [
        *comparison(rng, "a", {"tf": 1, "jax": 2}),
        failed(baseline, "oom", "Full."),
        changed(rival, ratio=None),
    ]
    drawn = draw(records)
    assert drawn.rows("solid") == pytest.approx([1, 2, 2], rel=0.02)
    assert {"no ratio", "oom"} <= set(drawn.lines) and "(1 of 2 workloads)" in drawn.text


def test_a_numeric_axis_gives_curves_with_gaps(draw):
    records = eventful()[:9]
    drawn = draw(records)
    (axes,) = drawn.axes
    expected = [(r.axes["batch_size"], r.seconds.median) for r in records[:8]]
    assert sorted(drawn.points("solid") + drawn.points("hollow")) == sorted(expected)
    ends = [(r.axes["batch_size"], end) for r in records[:8] for end in (r.seconds.low, r.seconds.high)]
    assert sorted(drawn.points("intervals")) == sorted(ends)
    assert [(x, y < 0) for x, y in drawn.points("gaps")] == [(64, True)]
    assert {"× mismatch: torch at 64", "○ drift: jax at 1"} <= set(drawn.lines)
    ticks = {label.get_text(): label.get_position()[1] for label in axes.get_yticklabels()}
    assert ticks["10 ms"] == pytest.approx(0.01)


def test_on_a_curve_a_point_without_an_interval_does_not_pass_for_a_precise_one(draw, rng):
    one, two = comparison(rng, "a", [({"backend": "tf", "threads": n}, 1 / n) for n in (1, 2)])
    drawn = draw([one, changed(two, seconds={"median": 0.5}, samples=two.samples[:1])])
    assert drawn.points("hollow") == [(2, 0.5)] and "○ no interval: tf at 2" in drawn.lines


def test_tokens_are_drawn_as_throughput_with_the_interval_turned_over(draw):
    records = decoding()
    drawn, first = draw(records), records[0]
    assert drawn.points("solid") == [(r.axes["prompt_tokens"], r.items_per_second) for r in records[::2]]
    ends = [y for _, y in drawn.points("intervals")[:2]]
    assert ends == pytest.approx([1 / first.seconds.high, 1 / first.seconds.low])
    assert "tokens/s" in drawn.text
    assert draw(records, y="time").points("solid")[0] == (64, first.seconds.median)


def test_a_case_that_is_on_no_curve_is_never_dropped_in_silence(draw, rng):
    lineup = {"tf": 1, "jax": 2, "torch": 3}
    records = eventful()[:6] + comparison(rng, "alone", lineup)
    assert "time relative to tf" in draw(records).text
    assert "on none of these charts' axes (3): alone on tf;" in draw(records, x="batch_size").text


def test_a_history_has_each_point_against_its_anchor_and_its_steps(draw, rng):
    records = history(rng, [1, 1, 1, 1, 1, 2, 2, 2], key="install")
    records[2] = failed(records[2], "unavailable", "It has no wheel.")
    drawn = draw(records)
    ratios = {x: times.paired(r, records[0]) for x, r in enumerate(records) if x not in (0, 2)}
    assert drawn.points("solid") == [(0, 1), *((x, ratio.value) for x, ratio in ratios.items())]
    assert drawn.points("intervals") == [(x, end) for x, ratio in ratios.items() for end in ratio.interval()]
    assert [(step.get_text()[0], step.xy[0]) for step in drawn.axes[0].texts] == [("▲", 4.5)]
    ticks = {label.get_position()[0]: label.get_text() for label in drawn.axes[0].get_xticklabels()}
    assert ticks == {x: f"2.{x}.0" for x in range(8)}
    assert "time relative to 2.0.0" in drawn.text and "× unavailable: 2.2.0" in drawn.lines


def test_a_bisection_is_drawn_with_its_own_intervals_and_verdicts(figures, rng):
    records = history(rng, [1, 1, 2, 2])
    wrong = changed(records[3], status="mismatch", reason="out.0 is off")
    step = Pair(1, 2, records[1], records[2], "slower", 2.0, 1.5, 2.5)
    unsure = Pair(0, 1, records[0], records[1], None, 1.0, 0.8, 1.25, is_unsure=True)
    search = Search(steps=[step, Pair(2, 3, records[2], wrong, "wrong")], rest=[unsure])
    search.whole = Pair(0, 3, records[0], wrong, "wrong")
    line = Line(
        Comparison.model_construct(workload=wrong.workload), (None,) * 4, "rev", tuple("abcd"), "conv"
    )
    picture.of_bisection(archive(records), Bisection([(line, search)], 0.05), Choice(), "png")
    (drawn,) = figures
    assert (drawn.rows("hollow"), drawn.rows("solid")) == ([1.0], [2.0])
    assert drawn.rows("intervals") == [0.8, 1.25, 1.5, 2.5]
    assert "b to c 2.00× (1.50 to 2.50) slower c to d the result became wrong" in drawn.text


def test_each_experiment_gets_its_own_chart_though_they_share_ids(draw, rng):
    first = comparison(rng, "a", {"tf": 1, "jax": 2}, experiment="race")
    second = comparison(rng, "a", {"tf": 1, "jax": 3}, experiment="final")
    first[1] = changed(first[1], samples=first[1].samples[:2])
    drawn = draw(first + second)
    assert [drawn.rows("solid", chart) for chart in (0, 1)] == [
        [1, r[1].ratio.value] for r in (first, second)
    ]
    assert draw(first + second, only=["fin*"]).rows("solid") == [1, second[1].ratio.value]


def test_a_large_archive_says_how_to_narrow_it_and_the_picture_says_that_it_was(draw, rng):
    records = [
        record
        for index in range(45)
        for size in (1, 8)
        for record in comparison(rng, f"op{index}", {"tf": 1, "jax": 2}, processes=1, axes={"size": size})
    ]
    with pytest.raises(
        ConfigError, match=r"(?s)180 cases are too many.*--only.*op0, op1.*--where size=.*1, 8"
    ):
        draw(records)
    drawn = draw(records, only=["op0,op44"], where=["size=8"])
    assert drawn.rows("solid")[:4] == [1, records[3].ratio.value, 1, records[-1].ratio.value]
    assert "4 of the archive's 180 cases, picked with --only op0,op44 --where size=8." in drawn.lines


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"only": ["conv3x"]}, "Did you mean 'conv3x3'"),
        ({"where": ["batch=1"]}, "Did you mean 'batch_size'"),
        ({"where": ["batch_size=2"]}, "never '2'. It is 1, 8, 64"),
        ({"where": ["batch_size"]}, "write a key and its values"),
        ({"x": "threads"}, "Choose from: batch_size"),
        ({"x": "batch_size", "kind": "ratios"}, "not for --kind ratios"),
        ({"y": "throughput"}, "do not all count the same items"),
        ({"kind": "history"}, "needs a sweep over a range"),
        ({"kind": "scaling", "where": ["batch_size=1"]}, "needs a sweep over numbers"),
    ],
)
def test_a_flag_that_does_not_fit_names_the_cause(draw, flags, message):
    with pytest.raises(ConfigError, match=message):
        draw(eventful(), **flags)


@pytest.mark.filterwarnings("error")
def test_names_stay_text_whatever_the_users_matplotlibrc(rng, caplog):
    name = r"$\a_b$ <i>& 卷🚀"
    records = comparison(rng, name, {"tf": 1, "_$x$": 2, "long" * 500: 3})
    with matplotlib.rc_context({"text.usetex": True}):
        content = picture.of_sweep(archive(records), Choice(), "svg")
        assert matplotlib.rcParams["text.usetex"]
    texts = [each.text for each in ElementTree.parse(io.BytesIO(content)).iterfind(".//{*}text")]
    assert name in texts and "_$x$" in texts
    assert not caplog.records


@pytest.mark.filterwarnings("error")
def test_in_a_png_long_text_stays_inside_and_apart_and_no_character_is_a_box(draw, rng):
    lineup = {"W" * 300: 1, "\U0010fffd": 1e3}
    drawn = draw(comparison(rng, "wide " * 99, lineup, notes={"noisy": "m" * 999}, experiment="e" * 999))
    assert r"\U0010fffd" in drawn.lines
    assert fonts.drawable("µ×é") == "µ×é"
    texts = [text for text in drawn.figure.findobj(Text) if text.get_text() and text.get_visible()]
    boxes = [text.get_window_extent() for text in texts]
    assert all(drawn.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert [text for text, box in zip(texts, boxes, strict=True) if box.count_overlaps(boxes) > 1] == []


def test_old_archives_are_drawn_beside_themselves(tmp_path, figures):
    shutil.copytree(OLD, tmp_path / "old")
    command("plot", str(tmp_path / "old" / "conv_sweep"))
    noisy = [r.ratio.value for r in load(OLD / "conv_sweep").records if r.notes]
    assert figures[0].rows("hollow")[:-1] == noisy and "jax 0.10.2" in figures[0].text
    command("plot", str(tmp_path / "old" / "own_code.mlbench.zip"))
    assert {path.name for path in tmp_path.rglob("*.png")} == {"plot.png", "own_code.mlbench.png"}


def test_the_command_writes_a_png_without_pyplot(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    monkeypatch.delattr(matplotlib, "pyplot", raising=False)
    command("plot", str(OLD / "own_code.mlbench.zip"), "-o", str(tmp_path / "out.PNG"))
    assert (tmp_path / "out.PNG").read_bytes().startswith(b"\x89PNG")


def test_the_command_refuses_before_it_writes(tmp_path, monkeypatch, figures):
    folder, target = save(tmp_path / "sweep", eventful()[:2]), tmp_path / "sweep" / "plot.png"
    with pytest.raises(ConfigError, match=r"end the name in \.png or \.svg"):
        command("plot", folder, "-o", str(tmp_path / "out.pdf"))
    with pytest.raises(ConfigError, match=r"no time to draw\. 1 case: 1 timeout"):
        command("plot", save(tmp_path / "failed", eventful()[14:15]))
    target.write_text("precious")
    with pytest.raises(ConfigError, match="--force"):
        command("plot", folder)
    assert command("plot", folder, "--force") == 0 and len(figures) == 1
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(MlbenchError, match=r"pip install matplotlib$"):
        command("plot", folder, "--force")
    assert list(tmp_path.rglob("*.p[nd][gf]")) == [target]
