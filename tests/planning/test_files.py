"""Files as people write them: each gives the clean file's plan, or a message that points at the fault."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlbench.config.reading import parsing
from mlbench.config.sweep import plan

CLEAN = """\
# @package _global_
description: größe
matrix:
  backend: [tf, torch]
  dtype: [float16]
  batch_size: [1, 1000]
benchmarks:
  conv:
    op: conv2d
    inputs:
      x: [batch_size, 2, 8, 8]
      w: [2, 2, 3, 3]
    args: {padding: same, stride: [2, 2]}
    tolerance: 0.001
  relu: {op: relu, inputs: {x: [8, 64]}}
"""
UNTIDY = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be without a mark": CLEAN.encode("utf-16-be"),
    "leading ---": f"---\n{CLEAN}",
    "trailing ---": f"{CLEAN}---\n",
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "no @package": CLEAN.partition("\n")[2],
    "1e-3": CLEAN.replace("0.001", "1e-3"),
    "1_000": CLEAN.replace("1000", "1_000"),
    "1e3": CLEAN.replace("1000", "1e3"),
    "tuple": CLEAN.replace("[batch_size, 2, 8, 8]", "(batch_size, 2, 8, 8)"),
    "tuples in braces": CLEAN.replace("[8, 64]", "(8, 64)").replace("[2, 2]", "(2,2)"),
    "quoted tuple": CLEAN.replace("[8, 64]", '"(8, 64)"'),
    "8x64": CLEAN.replace("[8, 64]", "8x64").replace("[2, 2, 3, 3]", "2 × 2 × 3 × 3"),
    "long form": CLEAN.replace("[8, 64]", "{shape: 8x64}"),
    "quoted reference": CLEAN.replace("[batch_size,", '["${batch_size}",'),
    "SAME": CLEAN.replace("same", "SAME"),
    "fp16": CLEAN.replace("[float16]", "fp16"),
    "framework names": CLEAN.replace("[tf, torch]", "[TensorFlow, pytorch]"),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_gives_the_clean_plan(project, name):
    project.write(CLEAN)
    expected = project.sweep().plan
    assert UNTIDY[name] != CLEAN
    project.write(UNTIDY[name])
    assert project.sweep().plan == expected


def test_yml_and_spaces_and_other_letters_in_the_path(project):
    project.write(CLEAN)
    expected = project.ids()
    path = project.write(CLEAN, "experiment/größe test.yml", under="my configs")
    for name in ("größe test", "'größe test'", "größe test.yml"):
        sweep = plan([f"+experiment={name}"], [project.folder / "my configs"])
        assert [case.id for case in sweep.plan.cases] == expected
        assert (sweep.sources, sweep.plan.comparisons[0].experiment) == ((path,), "größe test")


def test_a_yaml_and_a_yml_of_one_name_are_refused(project):
    project.write(CLEAN)
    project.write(CLEAN, "experiment/mine.yml")
    assert "mine.yml" in project.error()


def test_names_may_have_any_letters(project):
    project.write("params: {größe: 4}\nbenchmarks: {畳み込み: {op: relu, inputs: {x: [größe]}}}")
    assert project.shapes("größe=2,3", "only=畳*") == [(2,), (3,)]


BROKEN = {
    "tab": (CLEAN.replace("    op: conv2d", "\top: conv2d"), "line 9", "tabs"),
    "no-break space": (CLEAN.replace("    tolerance", "  \u00a0\u00a0tolerance"), "line 14", "no-break"),
    "no-break space after a key": (
        CLEAN.replace("description: ", "description:\u00a0"),
        "line 2",
        "no-break",
    ),
    "pasted from a page": (f"```yaml\n{CLEAN}```\n", "line 1", "Markdown"),
    "duplicate key": (CLEAN.replace("w:", "x:"), "line 12", "benchmarks.conv.inputs.x: duplicate", "line 11"),
    "unquoted reference": (CLEAN.replace("[batch_size,", "[${batch_size},"), "line 11", '"${batch_size}"'),
    "empty": ("", "empty"),
    "comments only": ("# @package _global_\n", "empty"),
    "a list": ("- op: relu", "key: value"),
    "two documents": (f"{CLEAN}---\nseed: 1\n", "line 17", "second document"),
    "latin-1": (CLEAN.encode("latin-1"), "line 2", "UTF-8"),
    "control character": (CLEAN.replace("conv2d", "conv2d\x1b"), "line 9", "U+001B"),
    "unclosed bracket": (CLEAN.replace("[1, 1000]", "[1, 1000"), "line 6", "not valid YAML"),
    "unclosed tuple": (CLEAN.replace("[8, 64]", "(8, 64"), "line 15", "never closed"),
    "python tag": (CLEAN.replace("[8, 64]", "!!python/tuple [8, 64]"), "line 15", "tag"),
    "empty axis": (CLEAN.replace("[1, 1000]", "[]"), "line 6", "batch_size", "empty"),
    "axis without a value": (CLEAN.replace("[1, 1000]", ""), "line 6", "batch_size", "empty"),
    "zero size": (CLEAN.replace("[8, 64]", "[0, 64]"), "line 15", "relu.inputs.x", "1 or more"),
    "zero size that looks like hex": (CLEAN.replace("[8, 64]", "0x64"), "relu.inputs.x", "1 or more"),
    "negative size": (CLEAN.replace("3, 3]", "3, -3]"), "line 12", "conv.inputs.w", "-3"),
    "fraction": (CLEAN.replace("[8, 64]", "[8.5]"), "relu.inputs.x", "8.5"),
    "thousands comma": (CLEAN.replace("[8, 64]", "[1,024]"), "relu.inputs.x", "'024'"),
    "zero batch": (CLEAN.replace("[1, 1000]", "[0]"), "line 6", "batch_size", "greater than 0"),
    "switch for a number": (CLEAN + "threads: yes", "line 16", "threads"),
    "infinity": (CLEAN.replace("0.001", ".inf"), "line 14", "finite"),
    "cycle": (
        CLEAN.replace("[8, 64]", "[a]") + 'params:\n  a: "${b}"\n  b: "${a}"\n',
        *("line 17", "a -> b -> a"),
    ),
    "defaults cycle": (CLEAN + "defaults: [mine]", "line 16", "cycle"),
    "missing default": (CLEAN + "defaults: [nothing]", "line 16", "nothing"),
    "malformed defaults": (CLEAN + "defaults: nothing", "line 16", "must be a list"),
    "top-level key": (CLEAN.replace("matrix", "matrx"), "line 3", "Did you mean 'matrix'"),
    "benchmark key": (CLEAN.replace("args", "arg"), "line 13", "Did you mean 'args'"),
    "kind": (CLEAN.replace("op: relu", "opp: relu"), "line 15", "Did you mean 'op'"),
    "two kinds": (CLEAN.replace("op: relu", "op: relu, graph: []"), "line 15", "both"),
    "op": (CLEAN.replace("conv2d", "conv2"), "line 9", "benchmarks.conv.op", "Did you mean 'conv2d'"),
    "argument": (CLEAN.replace("padding", "pading"), "line 13", "Did you mean 'padding'"),
    "backend": (CLEAN.replace("torch", "troch"), "line 4", "Did you mean 'torch'"),
    "axis": (CLEAN.replace("dtype", "dtyp"), "line 5", "nothing uses", "Did you mean 'dtype'"),
    "name": (CLEAN.replace("[batch_size,", "[batchsize,"), "line 11", "Did you mean 'batch_size'"),
    "shapes that do not fit": (
        CLEAN.replace("[2, 2, 3, 3]", "[2, 5, 3, 3]"),
        "benchmarks.conv",
        "batch_size=1",
    ),
    "unset batch_size": (CLEAN.replace("  batch_size: [1, 1000]\n", ""), "line 10", "batch_size is not set"),
    "unused batch_size": (CLEAN.replace("[batch_size,", "[1,"), "line 6", "no benchmark uses it"),
    "contender in a shape": (CLEAN.replace("[8, 64]", "[threads]"), "line 15", "between contenders"),
    "setting in a benchmark": (CLEAN.replace("tolerance: 0.001", "mode: grad"), "line 14", "is a setting"),
    "exclusion": (CLEAN.replace("matrix:", "matrix:\n  exclude: [{backend: jaxx}]"), "line 4", "'jax'"),
    "all excluded": (CLEAN.replace("matrix:", "matrix:\n  exclude: [{dtype: fp16}]"), "line 4", "no case"),
    "range": (CLEAN.replace("[8, 64]", "{shape: [8], range: [1, 1]}"), "inputs.x.range", "low below high"),
    "range of a dtype": (CLEAN.replace("[8, 64]", "{shape: [8], dtype: int8, range: [0, 300]}"), "fit int8"),
    "no benchmarks": ("description: nothing yet", "benchmarks", "none"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_exit_2_with_the_place_and_the_fault(project, name):
    content, *expected = BROKEN[name]
    project.write(content)
    message = project.types("plan", "+experiment=mine", status=2)
    for part in ("conf/experiment/mine.yaml", *expected):
        assert part in message


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("abc xyz-_é", max_size=6),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=4)
    ),
)


@given(JSON, st.sampled_from([None, True, False]))
def test_what_other_programs_write_reads_back(tmp_path, value, flow):
    data = {"params": value}
    for text in (yaml.safe_dump(data, default_flow_style=flow), json.dumps(data)):
        assert parsing.parse(text, tmp_path)[0] == data


def test_a_missing_file_is_named_unless_its_benchmark_is_left_out(project):
    project.write("""
        benchmarks:
          relu: {op: relu, inputs: {x: [8]}}
          saved: {file: models/gone.onnx}
    """)
    message = project.error()
    assert "line 3: benchmarks.saved.file" in message
    assert "models/gone.onnx" in message
    assert project.shapes("only=relu") == [(8,)]


@pytest.mark.parametrize(
    ("op", "untidy", "clean"),
    [
        ("cast", "to: fp16", "to: float16"),
        ("reshape", "shape: 4x16", "shape: [4, 16]"),
        ("topk", "k: 2e0", "k: 2"),
        ("topk", 'k: "2"', "k: 2"),
    ],
)
def test_arguments_may_be_untidy_too(project, op, untidy, clean):
    def ids(args):
        project.write(f"benchmarks: {{one: {{op: {op}, inputs: {{x: [8, 8]}}, args: {{{args}}}}}}}")
        return project.ids("backend=numpy")

    assert ids(untidy) == ids(clean)
