import csv
import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from markdown_it import MarkdownIt

from mlbench.errors import ConfigError, MlbenchError
from mlbench.reporting import exports, files
from mlbench.results.tidy import frame
from tests.reporting.simulate import archive, changed, comparison, decoding, eventful, quantised, record, save
from tests.user import command

HOSTILE = ["[bold]x", "<script>", "=1+1", "a|b", "*a* _b_ `c`", "[a](b)", "&lt;", "a\\|b", "~~a~~"]


@pytest.fixture
def folder(tmp_path):
    return Path(save(tmp_path / "sweep", eventful()))


def rows(content):
    return list(csv.DictReader(io.StringIO(content)))


def test_csv_has_a_row_per_case_with_exact_figures_and_blanks_for_the_unknown(folder, capsys):
    assert command("export", str(folder)) == 0
    table = rows(capsys.readouterr().out)
    for row, case in zip(table, eventful(), strict=True):
        assert row["seconds.median"] == (repr(case.seconds.median) if case.seconds else "")
        assert (row["ranked"], row["peak_memory_bytes"]) == (str(case.ranked), "")
    assert (table[0]["axes.stage.size"], table[0]["inputs.x.shape"]) == ("56", "[1, 64, 56, 56]")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "\x1b[0m=1"])
def test_csv_holds_no_formula(name):
    (row,) = rows(exports.as_csv(archive([record(name, args={"axis": -1, "text": name})])).decode())
    assert row["benchmark"][0] == row["args.text"][0] == "'"
    assert row["args.axis"] == "-1"


@pytest.mark.parametrize("name", HOSTILE)
def test_markdown_renders_a_name_as_text(name):
    text = exports.as_markdown(archive([record(name, samples=[[1e-3]])])).decode()
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    cells = [tokens[i + 1].children for i, token in enumerate(tokens) if token.type == "td_open"]
    assert [[(part.type, part.content) for part in cell] for cell in cells[:2]] == [
        [("text", name)],
        [("text", "1.0 ms")],
    ]


def test_markdown_marks_only_the_fastest_and_tells_of_failures():
    text = exports.as_markdown(archive(eventful())).decode()
    assert text.count("s** ±") == 6
    assert "97.2 ms ±1.2%, mismatch |" in text
    assert "It took over 600 s." in text


def overall(records):
    lines = exports.as_markdown(archive(records)).decode().splitlines()
    return [line.strip("| ").split(" | ") for line in lines if line.startswith("| overall")]


def test_markdown_ends_a_table_with_the_geometric_mean_and_an_interval_that_does_not_shrink():
    records = []
    for name, value in ("a", 2), ("b", 8):
        baseline, rival = comparison(np.random.default_rng(0), name, {"tf": 1, "jax": value})
        ratio = {"baseline": baseline.id, "value": value, "low": value / 1.25, "high": value * 1.25}
        records += [baseline, changed(rival, ratio=ratio)]
    assert overall(records) == [["overall (2 workloads)", "1×", "", "4.0× (3.2–5.0)"]]
    assert overall(records[:2]) == []
    records[3] = changed(records[3], ratio={"baseline": records[2].id, "value": 8})
    assert overall(records)[0][-1] == "4.0×"


def test_an_overall_ratio_tells_of_the_losses_and_failures_that_it_leaves_out():
    ((title, *cells),) = overall(quantised())
    assert (title, cells[2]) == ("overall (1 of 2 workloads)", "–")
    assert cells[-1] == "0.37× (0.36–0.38), lossy, ok in 1 of 2"


@pytest.mark.parametrize(
    ("fields", "is_bound"),
    [
        ({"flops": 10**6}, True),
        ({"flops": 10**8}, False),
        ({"flops": 10**8, "roof": {"flops_per_second": 1e12, "bytes_per_second": 1e10}}, True),
        ({"flops": 10**6, "roof": {"flops_per_second": 1e9, "bytes_per_second": 1e10}}, False),
        ({"flops": 10**6, "notes": {"overhead": "It is mostly the call."}}, False),
        ({"flops": 10**6, "status": "mismatch"}, False),
        ({}, False),
    ],
)
def test_markdown_gives_bytes_a_second_only_where_memory_is_the_bound(fields, is_bound):
    text = exports.as_markdown(archive([record(samples=[[2e-3]], bytes=8 * 10**6, **fields)])).decode()
    assert ("| 2.0 ms, 4.00 GB/s |" in text, "B/s" in text) == (is_bound, is_bound)


def test_parquet_keeps_types_and_takes_mixed_columns(tmp_path):
    records = [
        record("a", samples=[[1e-3]], args={"padding": "same"}, flops=2**60 + 1),
        record("b", args={"padding": 1}),
        record("c", args={"padding": [1, 2]}),
    ]
    command("export", save(tmp_path / "sweep", records), "-o", str(tmp_path / "out.parquet"))
    table = pandas.read_parquet(tmp_path / "out.parquet")
    assert list(table["args.padding"]) == ["same", "1", "[1, 2]"]
    assert table["flops"][0] == 2**60 + 1
    assert list(table["seconds.median"].isna()) == [False, True, True]


def test_an_empty_frame_has_the_fixed_columns():
    assert {"benchmark", "seconds.median", "ratio.value"} <= set(frame([]).columns)


def test_only_parquet_and_the_report_need_the_extra(folder, tmp_path, monkeypatch):
    for package in "pandas", "pyarrow", "plotly", "jinja2":
        monkeypatch.setitem(sys.modules, package, None)
    for name in "out.csv", "out.md":
        assert command("export", str(folder), "-o", str(tmp_path / name)) == 0
    with pytest.raises(MlbenchError, match=r"pip install pandas pyarrow$"):
        command("export", str(folder), "-o", str(tmp_path / "out.parquet"))
    with pytest.raises(MlbenchError, match=r"pip install jinja2 plotly$"):
        command("report", str(folder))


@pytest.mark.parametrize("name", ["export", "report"])
def test_a_file_is_replaced_only_on_request(folder, tmp_path, name):
    target = tmp_path / f"mine.{'csv' if name == 'export' else 'html'}"
    target.write_text("precious")
    with pytest.raises(ConfigError, match="--force"):
        command(name, str(folder), "-o", str(target))
    assert target.read_text() == "precious"
    command(name, str(folder), "-o", str(target), "--force")
    assert "conv3x3" in target.read_text()


@pytest.mark.parametrize(
    ("name", "instead"),
    [
        ("plot.png", "plot"),
        ("a.SVG", "plot"),
        ("a.pdf", "plot"),
        ("a.csv", "export"),
        ("a.md", "export"),
        ("a.zip", "pack"),
        ("a.tar.gz", "pack"),
        ("a.yaml", "export"),
    ],
)
def test_a_report_is_not_written_under_another_formats_name(folder, tmp_path, name, instead):
    with pytest.raises(ConfigError, match=f"`mlbench {instead}`"):
        command("report", str(folder), "-o", str(tmp_path / name), "--force")
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["report", "torch-2.4", "a.htm", "plot.png.html"])
def test_any_other_name_may_hold_a_report(name):
    assert files.check_page(Path(name)) is None


def test_markdown_promises_intervals_only_where_there_are_some():
    def text(processes):
        records = comparison(np.random.default_rng(0), "a", {"tf": 1, "jax": 2}, processes=processes)
        return exports.as_markdown(archive(records)).decode()

    assert "95%" in text(5) and "no intervals" not in text(5)
    assert "95%" not in text(1) and "no intervals" in text(1)


def test_markdown_gives_what_a_decode_step_reads_a_second():
    case = decoding()[0]
    case = changed(case, metrics={"bytes_per_step": 12e9 * case.seconds.median, "bandwidth": 30e9})
    assert "tokens/s, 12.0 GB/s |" in exports.as_markdown(archive([case])).decode()


def test_not_even_force_writes_over_the_archive(folder, tmp_path):
    packed, link = tmp_path / "sweep.zip", tmp_path / "link.csv"
    link.symlink_to(folder / "results.jsonl")
    with zipfile.ZipFile(packed, "w") as stream:
        stream.write(folder / "results.jsonl", "results.jsonl")
    for source, target in (folder, folder / "environment.json"), (folder, link), (packed, packed):
        with pytest.raises(ConfigError, match="part of the archive"):
            command("export", str(source), "--format", "csv", "-o", str(target), "--force")


def test_a_report_replaces_an_earlier_one_of_the_same_archive_only(folder, tmp_path):
    assert command("report", str(folder)) == command("report", str(folder)) == 0
    with pytest.raises(ConfigError, match="exists"):
        command("report", save(tmp_path / "other", [record()]), "-o", str(folder / "report.html"))


def test_an_unwritable_target_is_a_clear_error(folder, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(MlbenchError, match="cannot be written"):
        command("export", str(folder), "-o", str(tmp_path / "file" / "out.csv"))
