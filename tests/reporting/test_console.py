import io
import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from mlbench.api.progress import Display
from mlbench.reporting import figures
from mlbench.reporting.console import show
from mlbench.reporting.names import label
from mlbench.reporting.sections import arrange
from mlbench.results import times
from mlbench.results.ranking import fastest
from mlbench.results.records import Artifact, Check
from mlbench.results.times import Time
from mlbench.sweeps.tuning.races import SEARCHED
from tests.reporting.simulate import archive, changed, comparison, eventful, failed, record, save
from tests.user import command

BACKENDS = ["tf", "jax", "torch", "paddle", "numpy", "onnxruntime"]
LINEUPS = {
    1: BACKENDS[:1],
    2: BACKENDS[:2],
    6: BACKENDS,
    12: [{"backend": backend, "dtype": dtype} for backend in BACKENDS for dtype in ("float32", "bfloat16")],
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def shown(records, width=160, **more):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    show(archive(records, **more), console)
    return console.file.getvalue()


@pytest.mark.parametrize("width", [60, 80, 120, 160])
@pytest.mark.parametrize("contenders", LINEUPS)
def test_every_figure_is_whole_and_every_line_fits(rng, contenders, width):
    records = []
    for name, seconds in ("stem", 0.2), ("残差ブロック", 3e-5):
        for batch in 1, 128:
            true = [(each, seconds * rng.uniform(0.5, 2)) for each in LINEUPS[contenders]]
            records += comparison(rng, name, true, axes={"batch_size": batch}, flops_per_second=1e11)
    text = shown(records, width)
    assert max(map(cell_len, text.splitlines())) <= width
    squeezed = re.sub(" +", " ", text)
    for each in records:
        assert " ".join(figures.time(times.shown(each))) in squeezed
        if each.ratio:
            assert " ".join(figures.ratio(each.ratio.value, each.ratio.low, each.ratio.high)) in squeezed
    assert text.count("ref 3e-7") >= 4


def test_two_contenders_share_a_line_at_80_columns(rng):
    lines = shown(comparison(rng, "conv", {"tf": 2e-3, "jax": 1e-3}), 80).splitlines()
    (row,) = (line for line in lines if line.startswith("conv"))
    assert re.search(r"2\.0\d* ms ±.*\* (1\.0\d* m|99\d µ)s ±.*0\.50\d?× \(.*ref 3e-7", row)


def test_the_fastest_must_beat_every_rival_and_not_just_the_baseline(rng):
    close = comparison(rng, "conv", {"tf": 2e-3, "jax": 1e-3, "torch": 1.001e-3})
    assert close[1].ratio.high < 1
    assert fastest(close) is None
    clear = comparison(rng, "conv", {"tf": 2e-3, "jax": 1e-3, "torch": 1.2e-3})
    assert fastest(clear) is clear[1]


def test_nothing_is_fastest_alone_or_without_intervals(rng):
    assert fastest(comparison(rng, "conv", {"tf": 1e-3})) is None
    quick = comparison(rng, "conv", {"tf": 1.0, "jax": 1e-3}, processes=1)
    assert "*" not in shown(quick)


@pytest.mark.parametrize("flaw", [{"status": "mismatch", "reason": "wrong"}, {"unranked": "simulated"}])
def test_a_wrong_or_unranked_time_is_shown_and_never_ranked(rng, flaw):
    tf, jax, torch = comparison(rng, "conv", {"tf": 0.4, "jax": 0.2, "torch": 5e-5})
    torch = changed(torch, **flaw)
    assert fastest([tf, jax, torch]) is jax
    text = shown([tf, jax, torch])
    assert figures.time(times.shown(torch))[0] in text
    assert text.count("×") == 1


def test_what_else_records_hold_is_shown_below():
    text = shown(eventful(), cases=20, problems=("results.jsonl, line 3, is damaged",))
    for expected in [
        "[a] drift: The time drifted by 12%",
        "timeout  depthwise batch_size=8 on torch\n  It took over 600 s.",
        "shards: [cpu:0,cpu:1]",
        "Conv2D 1.00 ms (80%)",
        "block1 900 µs",
        "line 3, is damaged",
        "No record for 2 of 20 planned cases",
        "18 cases: 15 ok, 1 mismatch, 1 timeout, 1 unsupported",
    ]:
        assert expected in text
    assert re.search(r"0\.9731 +7 +–\n", text)


def test_the_roofline_takes_the_tighter_bound():
    roof = {"flops_per_second": 100, "bytes_per_second": 10}
    records = [
        record(name, samples=[[4.0]], roof=roof, flops=100, bytes=moved)
        for name, moved in (("a", 1), ("b", 20))
    ]
    assert re.search(r"a on tf +25% +compute\n +b on tf +50% +memory", shown(records))


def test_failures_that_differ_only_in_figures_are_told_once():
    records = [failed(record(f"b{i}"), "oom", f"It needs {i}.5 GiB in float32.") for i in range(50)]
    text = shown([*records, failed(record("other"), "oom", "It needs 1.5 GiB in float64.")])
    assert text.count("It needs") == 2
    assert "and 47 more" in text


def test_a_users_text_stays_text(rng):
    name = "[bold]x[/bold] :smile: \x1b[31mred\x07\nnext"
    records = comparison(rng, name, {"tf": 1e-3, "jax": 2e-3}, notes={name: name}, metrics={name: 1})
    records[1] = failed(records[1], "error", name)
    for text in shown(records), label(records[0]):
        assert "[bold]x[/bold] :smile: red  next" in text
        assert "\x1b" not in text and "\x07" not in text


def test_an_ascii_terminal_gets_ascii():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    show(archive(eventful()), Console(file=stream, width=80))
    assert b"0.71x (0.70-0.73)" in stream.buffer.getvalue()


def test_rows_with_other_rivals_get_their_own_table(rng):
    variants = [({"backend": "tf", "variant": name}, 1e-3) for name in ("builtin", "mine")]
    records = [
        *comparison(rng, "excluded", {"tf": 1e-3, "jax": 1e-3}),
        *comparison(rng, "kernel", variants),
        *comparison(rng, "full", {"tf": 1e-3, "jax": 1e-3, "torch": 1e-3}),
    ]
    assert [(s.contenders, [row.name for row in s.rows]) for s in arrange(records)] == [
        (("tf", "jax", "torch"), ["excluded", "full"]),
        (("builtin", "mine"), ["kernel"]),
    ]


def test_label_names_the_workload_and_the_contender():
    case = record("conv", {"backend": "jax", "threads": 1}, axes={"stage": {"size": 56}, "mode": "grad"})
    assert label(case) == "conv size=56 grad on jax threads=1"


@pytest.mark.parametrize("records", [[], [failed(record(), "crash", "Killed.")]])
def test_show_succeeds_whenever_the_archive_opens(tmp_path, capsys, records):
    assert command("show", save(tmp_path / "a", records)) == 0
    assert ("Killed." if records else "No records") in capsys.readouterr().out


def test_digits_follow_the_noise():
    def text(spread):
        return figures.time(Time(0.012345, low=0.012345 / spread, high=0.012345 * spread))

    assert text(1.002) == ("12.35 ms", "±0.2%")
    assert text(1.03) == ("12.3 ms", "±3.0%")
    assert text(1.2) == ("12 ms", "±20%")
    assert text(2) == ("12 ms", "(6–25)")


@given(st.floats(1e-4, 1e4), st.floats(1, 1e3))
def test_a_printed_interval_holds_the_real_one(value, spread):
    low, high = map(float, figures.ratio(value, value / spread, value * spread)[1].strip("()").split("–"))
    assert 0 < low <= value / spread * (1 + 1e-6)
    assert high >= value * spread * (1 - 1e-6)


@given(st.floats(1e-10, 1e5))
def test_a_printed_time_reads_back(seconds):
    amount, unit = figures.time(Time(seconds))[0].split()
    assert float(amount) * dict(figures.TIME_UNITS)[unit] == pytest.approx(seconds, rel=0.05)


def test_details_leave_out_what_the_heading_already_says(rng):
    (only,) = comparison(rng, "conv", {"onnxruntime": 1e-3})
    providers = {"providers": ["CPUExecutionProvider"]}
    assert "Details" not in shown([changed(only, details=providers)])
    assert "loop: on the host" in shown([changed(only, details=providers | {"loop": "on the host"})])


@pytest.mark.parametrize(("seconds", "text"), [(2.5e-7, "0.25 µs"), (4e-4, "400 µs"), (0.059509, "60 ms")])
def test_a_micro_benchmark_is_in_microseconds_unless_it_is_slow(seconds, text):
    assert figures.time(Time(seconds), "micro")[0] == text


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (3e-12, "3e-12"),
        (0.03, "3e-2"),
        (0.4, "40% off"),
        (2, "200% off"),
        (1e30, "1e30"),
        (np.inf, "far off"),
    ],
)
def test_an_error_is_plain_at_every_size(error, text):
    assert figures.check(Check(against="peers", error=error)) == f"peers {text}"


def test_a_mismatch_shows_its_error_only_if_that_is_why(rng):
    right, late, wrong = comparison(rng, "conv", {"tf": 1e-3, "jax": 1e-3, "torch": 1e-3})
    late, wrong = (
        changed(
            failed(each, "mismatch", "No."), check={"against": "reference", "error": e, "tolerance": 1e-4}
        )
        for each, e in ((late, 2e-6), (wrong, 0.4))
    )
    text = shown([right, late, wrong])
    assert "ref 40% off" in text and "2e-6" not in text


@pytest.mark.parametrize(
    ("key", "other", "heading"),
    [
        ("python", "old", "this python"),
        ("install", "six@1", "this environment"),
        ("threads", 1, "threads=all"),
    ],
)
def test_a_heading_says_what_null_means(rng, key, other, heading):
    text = shown(comparison(rng, "conv", [({"backend": "tf", key: each}, 1e-3) for each in (None, other)]))
    assert heading in text and "null" not in text


def test_an_axis_of_the_users_keeps_its_null():
    assert label(record(axes={"axis": None})) == "conv axis=null on tf"


@pytest.mark.parametrize(
    ("mine", "units"),
    [
        ({"kind": "function"}, ["items/s"] * 2),
        ({"kind": "function", "flops_per_second": 1e9, "items_per_second": None}, ["FLOP/s"] * 2),
        ({"kind": "op", "flops_per_second": 1e9}, ["FLOP/s"] * 2),
        ({"kind": "function", "unranked": "simulated"}, ["FLOP/s"]),
    ],
)
def test_a_row_has_one_unit_of_throughput(rng, mine, units):
    op, other = comparison(rng, "relu", {"tf": 1e-3, "jax": 1e-3}, items_per_second=1e3)
    assert (
        re.findall("FLOP/s|items/s", shown([changed(op, flops_per_second=1e9), changed(other, **mine)]))
        == units
    )


def test_the_legend_explains_only_the_checks_in_the_table(rng):
    text = shown(comparison(rng, "conv", {"tf": 1e-3, "jax": 2e-3}))
    assert "ref = relative error against the reference" in text and "peers" not in text


def test_progress_gives_only_the_start_of_a_reason(capsys):
    reason = "it disagrees with its peers: " + "one value is off, " * 9 + "the end"
    Display(SimpleNamespace(comparisons=[])).finished([failed(record(), "mismatch", reason)])
    line = capsys.readouterr().err.splitlines()[0]
    assert line == "mismatch conv on tf: it disagrees with its peers: one value is off, ..."


@pytest.mark.parametrize(("notes", "is_marked"), [(SEARCHED, False), ({}, True)])
def test_the_search_of_tune_marks_nothing_fastest(rng, notes, is_marked):
    (section,) = arrange(comparison(rng, "conv", {"tf": 2e-3, "jax": 1e-3}, notes=notes))
    assert (section.rows[0].fastest is not None) == is_marked


def test_errors_at_different_lines_are_listed_apart(rng):
    records = comparison(rng, "mine", [("torch", 1e-3), ("jax", 1e-3), ("tf", 1e-3)])
    reasons = [f"ZeroDivisionError (at k.py:{line}: return x / 0)" for line in (5, 9, 9)]
    text = shown([failed(each, "error", reason) for each, reason in zip(records, reasons, strict=True)])
    assert (text.count("k.py:5"), text.count("k.py:9")) == (1, 1)


def test_a_kept_export_is_named_and_a_cached_one_is_not(rng):
    kept, cached = comparison(rng, "mine", [("onnxruntime", 1e-3), ("openvino", 1e-3)])
    paths = (kept, "exports/a/model.onnx"), (cached, "/cache/b/model.onnx")
    text = shown([changed(each, artifact=Artifact(bytes=8, path=path)) for each, path in paths])
    assert "kept in the archive as: exports/a/model.onnx" in text and "/cache/" not in text
