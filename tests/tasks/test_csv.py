"""Reading a task's data from CSV files."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlbench.errors import Invalid
from mlbench.kinds.task import datasets, table

HEADER = ["a", "b", "label"]
CLASSES = ["rosé", "red; dry", 'white, "sweet"']
X = [[row * 1.5 - 7.25, row * 37 % 11] for row in range(24)]
ROWS = [[str(a), str(b), CLASSES[row % 3]] for row, (a, b) in enumerate(X)]
COMMAS = [[a.replace(".", ","), b, label] for a, b, label in ROWS]


def text(rows=ROWS, header=HEADER, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return out.getvalue()


def changed(row, column, cell, rows=ROWS, **dialect):
    """The file with one cell replaced. The header is row 1, and the first column is 1."""
    rows = [list(cells) for cells in rows]
    rows[row - 2][column - 1] = cell
    return text(rows, **dialect)


def indexed(name, first=0):
    return text([[first + number, *cells] for number, cells in enumerate(ROWS)], [name, *HEADER])


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "data.csv"

    def opened(content, label="label"):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return table.read(path, "data.csv", label)

    return opened


@pytest.fixture(scope="module")
def read(opened):
    return lambda content, ignore=(), decimal=None: datasets.read_features(
        opened(content), "label", ignore, decimal
    )


SAME = {
    "plain": text(),
    "semicolons": text(delimiter=";"),
    "decimal commas": text(COMMAS, delimiter=";"),
    "quoted decimal commas": text(COMMAS),
    "tabs": text(delimiter="\t"),
    "declared separator": "sep=;\r\n" + text(COMMAS, delimiter=";"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text(delimiter="\t").encode("utf-16"),
    "utf-16 with no mark": text().encode("utf-16-be"),
    "windows": text().encode("cp1252"),
    "blank rows": "\n,,\n" + text(lineterminator="\n\n , ,\n"),
    "title": "Wines\n" + text(),
    "title from a spreadsheet": "Wines;;\n;;\n" + text(COMMAS, delimiter=";"),
    "title as wide as the header": "Wines, red and white, 2024\n" + text(),
    "title with quotes": '"Wines" of 2024\n' + text(),
    "title that is the label": "Label\n" + text(),
    "comments": "# Exported 2024-01-02, 10:00\n# rows: 24; by: me\n" + text(delimiter="\t"),
    "comment that lists the columns": "# columns: a, b, label\n" + text(),
    "key and value that name the label": "Predict,label\nRows,24\n" + text(),
    "title in another separator": "Wines;label\n" + text(),
    "header of numpy.savetxt": "# Exported\n# " + text(),
    "title above numbered columns": "Wines,,\n" + text(header=[0, 1, "label"]),
    "title as wide as numbered columns": "Exported 2024-01-01, 10:00, by me\n" + text(header=[0, 1, "label"]),
    "title that lists the columns": "Columns: a, b, label\n" + text(),
    "class named like the label below a # header": "# " + text().replace("rosé", "label"),
    "class named like the label": "Wines\n" + text().replace("rosé", "label"),
    "trailing separators": text(lineterminator=",\n"),
    "pandas index": indexed(""),
    "pandas index, saved twice": indexed("Unnamed: 0"),
    "id": indexed("ID", first=100),
    "other order": text([cells[::-1] for cells in ROWS], HEADER[::-1]),
    "loose names": text(header=[" A", "b ", "Label"]),
    "no-break space": changed(3, 3, "red;\xa0dry"),
}


@pytest.mark.parametrize("form", SAME)
def test_each_way_of_saving_gives_the_same_data(read, form):
    found = read(SAME[form])
    assert found.arrays["x"].tolist() == X
    assert found.arrays["labels"].tolist() == [0, 1, 2] * 8
    assert found.checksum() == read(text()).checksum()


BAD = {
    "row 5, column 2 ('b'): '12 kg' is not a number": changed(5, 2, "12 kg"),
    "row 7, column 2 ('b'): 'x' is not": "\n\n" + changed(5, 2, "x"),
    "row 3, column 1 ('a'): an empty cell": changed(3, 1, ""),
    "row 3, column 1 ('a'): 'NaN' is no value": changed(3, 1, "NaN"),
    "'1_0' is not a number": changed(3, 1, "1_0"),
    "'1e999' is too large": changed(3, 1, "1e999"),
    "'1,234.5' is not a number": changed(3, 1, "1,234.5"),
    "row 4, column 2 ('b'): '1,234' has a comma, but row 2 has '-7.25'": changed(4, 2, "1,234"),
    "row 4, column 2 ('b'): '1.234' has a point": changed(4, 2, "1.234", COMMAS, delimiter=";"),
    "row 9, column 3 ('label'): the cell is empty": changed(9, 3, ""),
    "'NA' may stand for a missing label": changed(9, 3, "NA"),
    "'Rosé' may be the class 'rosé' of row 2": changed(9, 3, "Rosé"),
    "row 9, column 3 ('label'): no other row has the class 'rose'": changed(9, 3, "rose"),
    "spans several lines": changed(9, 3, "red\n1,2,red"),
    "the same class in every row": text([[a, b, "x"] for a, b, _ in ROWS]),
    "row 26: its quotes do not pair up": text() + '1,2,"red\n',
    "row 26: the header names 3 columns, but this row has 4": text() + "1,5,2,rosé\n",
    "row 26: the header names 3 columns, but this row has 2": text() + "1,5\n",
    "row 26: this is the header again": text() + text(),
    "column 1 ('number'): this column may be an index": indexed("number"),
    "columns 2 and 3 are both called 'label'": text(header=["a", "label", "Label"]),
    "unknown column 'label'. Did you mean 'labels'?": text(header=["a", "b", "labels"]),
    "row 3, which seems to be the header: unknown column 'label'": "Wines\n\n" + text(header="abc"),
    "row 1, which seems to be the header": text([[1, 2, "label"], *ROWS], header="abc"),
    "row 8, column 2 ('b'): 'y' is not": "Wines\n# Exported\n\n" + changed(5, 2, "y"),
    "has only one column": "Wines\nlabel\nred\n",
    "separated by commas or by semicolons": "label,a;label\n1,2;3\n",
    "has 5 rows": text(ROWS[:5]),
    "no rows below it": text([]),
    "is empty": "\n",
    "is damaged": text().encode("utf-8-sig") + "1,2,rosé\n".encode("cp1252"),
    "not a text file": b"PK\x03\x04\x00\x00",
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_file_is_refused_with_its_place(read, message, caplog):
    with pytest.raises(Invalid) as raised:
        read(BAD[message])
    assert message in str(raised.value)
    assert not caplog.records
    assert "data.csv" in str(raised.value)


def test_a_mark_that_may_group_thousands_must_be_declared(read):
    content = text(
        [[f"{3 + row % 5},125", b, label] for row, (_, b, label) in enumerate(ROWS)], delimiter=";"
    )
    with pytest.raises(Invalid, match=r"row 2, column 1 .* decimals or thousands"):
        read(content)
    assert read(content, decimal="comma").arrays["x"][0, 0] == 3.125
    with pytest.raises(Invalid, match=r"args\.decimal is point"):
        read(content, decimal="point")


def test_columns_that_are_left_out_are_named(read):
    found = read(
        text([[n, *cells, "any text"] for n, cells in enumerate(ROWS)], ["", *HEADER, "note"]), ["note"]
    )
    assert found.arrays["x"].tolist() == X
    assert found.left_out == ("column 1", "note")


@settings(max_examples=30)
@given(
    st.lists(st.floats(-1e30, 1e30), min_size=23, max_size=23),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_numbers_come_back_exactly(read, numbers, separator, mark, encoding):
    numbers = [0.5, *numbers]
    rows = [
        [repr(number).replace(".", mark), *cells[1:]] for number, cells in zip(numbers, ROWS, strict=True)
    ]
    assert read(text(rows, delimiter=separator).encode(encoding)).arrays["x"][:, 0].tolist() == numbers


def test_pairs_are_numbered_shifted_and_masked(opened):
    content = text([["a b c", "x"], ["b", "y  x"]] * 10, ["source", "target"])
    found = datasets.read_pairs(opened(content, "target"), "source", "target")
    assert {name: array[:2].tolist() for name, array in found.arrays.items()} == {
        "source": [[1, 2, 3], [2, 0, 0]],
        "lengths": [3, 1],
        "previous": [[0, 1, 0], [0, 2, 1]],
        "labels": [[1, 0, 0], [2, 1, 0]],
        "mask": [[1, 1, 0], [1, 1, 1]],
    }


def test_splits_share_no_row_and_only_training_rows_set_the_scale():
    splits = datasets.reversals(0).splits(0, "float32")
    sources = [tuple(row) for split in splits.values() for row in split["source"]]
    assert len(set(sources)) == len(sources) == datasets.ROWS
    splits = datasets.clusters(0).splits(0, "float64")
    assert np.allclose(splits["train"]["x"].mean(0), 0)
    assert np.allclose(splits["train"]["x"].std(0), 1)
    assert not np.allclose(splits["test"]["x"].mean(0), 0)
