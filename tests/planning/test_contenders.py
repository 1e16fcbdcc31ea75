"""Contenders, baselines, variants and ids."""

import sys

import pytest

from mlbench.core import backends
from mlbench.core.plan import Plan
from mlbench.planning.support import refusal

RELU = "benchmarks: {relu: {op: relu, inputs: {x: [8]}}}\n"
VARIANTS = """
    benchmarks:
      total:
        op: reduce_sum
        inputs: {x: [4, 4]}
        args: {axis: 1}
        tolerance: 0.1
        variants:
          plain:
          kept: {args: {keepdims: true}, tolerance: 0.2}
      relu: {op: relu, inputs: {x: [8]}}
"""


@pytest.fixture
def relu(project):
    project.write(RELU)
    return project


def contenders(comparison):
    return [tuple(case.contender.values()) for case in comparison.cases]


def baseline(comparison):
    if comparison.baseline is None:
        return None
    assert comparison.baseline == comparison.cases[0].id
    return contenders(comparison)[0]


def test_all_is_the_installed_backends_that_can_run_it(relu, monkeypatch):
    def chosen(*overrides):
        return [case.settings.backend for case in relu.cases(*overrides)]

    assert chosen()[:6] == ["tf", "jax", "torch", "paddle", "numpy", "onnxruntime"]
    assert chosen("mode=grad") == ["tf", "jax", "torch", "paddle"]
    monkeypatch.setattr(backends, "installed", lambda name: name in ("numpy", "onnxruntime"))
    assert chosen() == ["numpy", "onnxruntime"]
    # Neither can, so both stay to be reported as unsupported.
    assert chosen("mode=grad") == ["numpy", "onnxruntime"]
    assert chosen("backend=torch") == ["torch"]


@pytest.mark.parametrize(
    ("benchmark", "refused", "expected"),
    [
        ("{layer: ReLU, inputs: {x: [4, 8]}}", "shards=2", ["tf", "jax", "torch"]),
        ("{function: {jax: 'jax.nn:relu'}, inputs: {x: [4, 8]}}", "loop=keras", ["jax"]),
    ],
)
def test_where_a_setting_stops_all_only_those_that_have_the_benchmark_stay(
    project, benchmark, refused, expected
):
    project.write(f"benchmarks: {{it: {benchmark}}}")
    assert [case.settings.backend for case in project.cases(refused)] == expected


def test_auto_is_each_backends_own_compile_and_does_not_vary(relu):
    cases = relu.cases("backend=tf,jax,torch")
    assert [case.settings.compile for case in cases] == ["graph", "jit", "eager"]
    assert cases[0].contender == {"backend": "tf"}
    assert relu.ids("backend=tf", "compile=graph") == [cases[0].id]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("seed=0", ("tf", "jit", "a")),
        ("baseline=jax", ("jax", "jit", "a")),
        ("baseline=TensorFlow", ("tf", "jit", "a")),
        ("baseline=b", ("tf", "jit", "b")),
        ("baseline={backend:jax,compile:eager}", ("jax", "eager", "a")),
    ],
)
def test_the_baseline_is_the_first_of_each_axis_unless_named(relu, override, expected):
    (comparison,) = relu.comparisons("backend=tf,jax", "compile=jit,eager", "tag=a,b", override)
    assert baseline(comparison) == expected
    assert len(set(contenders(comparison))) == 8


def test_under_all_the_baseline_is_the_first_that_is_there(project):
    project.write("matrix: {mode: [infer, grad], exclude: [{mode: grad, backend: tf}]}\n" + RELU)
    assert list(map(baseline, project.comparisons())) == [("tf",), ("jax",)]
    assert list(map(baseline, project.comparisons("backend=tf,jax"))) == [("tf",), None]
    assert list(map(baseline, project.comparisons("baseline=numpy"))) == [("numpy",), None]


def test_variants_inherit_and_override(project):
    project.write(VARIANTS)
    total, relu = project.comparisons("backend=numpy")
    plain, kept = (case.definition for case in total.cases)
    assert contenders(total) == [("numpy", "plain"), ("numpy", "kept")]
    assert (plain.tolerance, kept.tolerance) == (0.1, 0.2)
    assert kept.args == {**plain.args, "keepdims": True}
    assert plain.inputs == kept.inputs
    found = project.comparisons("backend=numpy", "baseline={variant:kept}")
    assert list(map(baseline, found)) == [("numpy", "kept"), ("numpy", None)]
    assert relu.cases[0].settings.variant is None


def test_what_one_variant_makes_of_an_input_holds_for_all(project):
    project.write("""
        benchmarks:
          lookup:
            inputs: {table: [10, 4], index: [3]}
            variants: {mine: {function: {numpy: "numpy:take"}}, builtin: {op: embedding}}
    """)
    mine, builtin = (case.definition.inputs for case in project.cases("backend=numpy"))
    assert mine == builtin
    assert (mine["index"].dtype, mine["index"].range) == ("int64", (0, 10))
    assert "mode=train it updates its inputs" in project.error("mode=train")


@pytest.mark.parametrize("kind", ["model: mlp", "task: time_to_accuracy"])
def test_variants_of_another_size_are_refused(project, kind):
    project.write(f"benchmarks: {{net: {{{kind}, variants: {{a: {{}}, b: {{args: {{hidden_size: 7}}}}}}}}}}")
    assert "use a matrix axis" in project.error()


def test_files_of_one_name_in_two_folders_do_not_become_one_case(project):
    for folder in "ab":
        project.write("def f(x): return x", "k.py", under=folder)
    project.write("""
        matrix: {v: [a, b]}
        benchmarks: {mine: {function: {numpy: "${v}/k.py:f"}, inputs: {x: [4]}}}
    """)
    assert "the same case id, since they differ only in a file's folder" in project.error()
    assert project.ids("v=a") == project.ids("v=b")


def test_selecting_variants_or_backends_changes_no_id(project):
    project.write(VARIANTS)
    everything = project.comparisons()
    some = project.comparisons("variant=kept", "backend=jax")
    assert [each.workload for each in some] == [each.workload for each in everything]
    assert [case.settings.variant for each in some for case in each.cases] == ["kept", None]
    assert set(project.ids("variant=kept", "backend=jax")) < set(project.ids())
    assert "Did you mean 'kept'" in project.error("variant=kep")


def test_ids_never_change(relu):
    """Archives from other releases are matched by these."""
    (comparison,) = relu.comparisons("backend=jax", "threads=2")
    assert (comparison.workload, comparison.cases[0].id) == ("45bcba2943e04d38", "9d2469dfdf0d8e8e")


def test_ids_hold_what_is_computed_and_not_how_it_is_run(relu):
    plain = relu.ids("backend=jax")
    for override in ("measure=quick", "out=elsewhere", "timeout=5", "dtype=fp32", "description=new"):
        assert relu.ids("backend=jax", override) == plain
    others = ("dtype=float16", "threads=1", "tag=a", "seed=1", "mode=grad", "ipu.replicas=2")
    ids = [relu.ids("backend=jax", each)[0] for each in (*others, "benchmarks.relu.inputs.x=[9]")]
    assert len({*plain, *ids}) == 1 + len(ids)


def test_the_order_of_inputs_is_part_of_the_id(project):
    project.write("benchmarks: {it: {op: concat, inputs: {a: [2], b: [3]}}}")
    first = project.ids()
    project.write("benchmarks: {it: {op: concat, inputs: {b: [3], a: [2]}}}")
    assert project.ids() != first


def test_interpreters_keep_their_symlinks_and_their_paths_stay_out_of_ids(relu):
    for name in ("old", "new"):
        (relu.folder / name).mkdir()
        (relu.folder / name / "python").symlink_to(sys.executable)
    cases = relu.cases("backend=numpy", "python=was:old/python,new/python,null")
    assert [case.settings.python for case in cases] == ["was", "new/python", None]
    assert [case.interpreter for case in cases] == [
        f"{relu.folder}/old/python",
        f"{relu.folder}/new/python",
        None,
    ]
    assert relu.ids("backend=numpy", "python=was:new/python,old/python,null") == [case.id for case in cases]
    assert len(set(relu.ids("backend=numpy", "python=old/python,new/python"))) == 2
    assert "given to both" in relu.error("python=a:old/python,a:new/python")
    assert "no program gone/python" in relu.error("python=gone/python")


def test_tags_stay_as_typed(project):
    project.write("matrix: {tag: [1, 1.10, no]}\n" + RELU)
    assert [case.settings.tag for case in project.cases("backend=jax")] == ["1", "1.10", "no"]
    assert [case.settings.tag for case in project.cases("backend=jax", "tag=1.1,1.10,é")] == [
        "1.1",
        "1.10",
        "é",
    ]


def test_presets_of_a_group_are_contenders(relu):
    relu.write("backend: tf\ncompile: jit", "backend/xla.yaml")
    relu.write("defaults: [pipelined]\nreplicas: 2", "ipu/big.yaml")
    assert contenders(relu.comparisons("backend=tf,xla")[0]) == [("tf", "graph"), ("tf", "jit")]
    assert contenders(relu.comparisons("backend=glob(t*)")[0]) == [("tf",), ("torch",)]
    (comparison,) = relu.comparisons("backend=numpy", "ipu=default,big", "ipu.recompute=true")
    assert comparison.cases[1].contender == {"backend": "numpy", "ipu.pipeline": True, "ipu.replicas": 2}
    assert all(case.settings.ipu.recompute for case in comparison.cases)


def test_a_plan_survives_json(project):
    project.write(VARIANTS)
    plan = project.sweep("ipu.replicas=1,2").plan
    assert Plan.model_validate_json(plan.model_dump_json()).model_dump_json() == plan.model_dump_json()


def test_a_dtype_that_no_input_follows_is_not_run(project):
    project.write("benchmarks: {one: {op: relu, inputs: {x: {shape: [4], dtype: float32}}}}")
    (case,) = project.cases("backend=numpy", "dtype=float16")
    assert "no input follows" in refusal(case.definition, case.settings)


def test_an_operators_argument_must_reach_every_variant(project):
    project.write("""
        benchmarks:
          one: {inputs: {x: [4, 4]}, variants: {a: {op: softmax}, b: {function: {numpy: "numpy:exp"}}}}
    """)
    assert "variants.b" in project.error("args.axis=0")


def test_quotes_around_one_tag_leave_the_others_as_typed(relu):
    cases = relu.cases("backend=numpy", "tag='a b',1.10,1.1")
    assert [case.settings.tag for case in cases] == ["a b", "1.10", "1.1"]


def test_a_function_beside_an_op_has_its_baseline_on_its_own_backend(project):
    variants = "{builtin: {op: relu}, mine: {function: {torch: 'torch:relu'}}}"
    project.write(f"benchmarks: {{it: {{inputs: {{x: [4]}}, variants: {variants}}}}}")

    def baseline(*words):
        (comparison,) = project.comparisons(*words)
        (case,) = (each for each in comparison.cases if each.id == comparison.baseline)
        return case.settings.backend, case.settings.variant

    assert baseline() == baseline("baseline=builtin") == ("torch", "builtin")
    assert baseline("baseline=jax") == baseline("backend=jax,torch") == ("jax", "builtin")
    assert set(project.ids()) == {*project.ids("variant=builtin"), *project.ids("variant=mine")}
    (warning,) = project.sweep().warnings
    assert warning.endswith("add backend=torch")
    assert not project.sweep("backend=torch").warnings and not project.sweep("variant=builtin").warnings
