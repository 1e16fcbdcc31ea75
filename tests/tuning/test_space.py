import pytest

from mlbench.cli import arguments
from mlbench.config.sweep import plan
from mlbench.engine.host import machine
from mlbench.errors import ConfigError
from mlbench.planning import support
from mlbench.results.tuning import Goal
from mlbench.sweeps.tuning import space
from mlbench.sweeps.tuning.snippets import snippet
from tests.reporting.simulate import record

RELU = "+benchmarks.r={op:relu,inputs:{x:[batch_size,8]}}"


@pytest.fixture(autouse=True)
def eight_cpus(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(machine, "default_threads", lambda: 8)
    monkeypatch.setattr(machine, "has_bfloat16", lambda: True)


def cases(line, **goal):
    return space.planned(line.split(), (), Goal(**goal)).plan.cases


def values(found, key):
    return {getattr(case.settings, key) for case in found}


def test_a_model_gets_every_axis_and_no_refused_combination():
    found = cases("hub:org/m")
    assert values(found, "backend") == {"torch", "onnxruntime", "openvino"}
    assert values(found, "compile") == {"eager", "graph", "jit"}
    assert values(found, "threads") == {8, 4, 2, 1}
    assert values(found, "quantize") == {"none", "int8"}
    assert values(found, "autocast") == {None, "bfloat16"}
    assert values([case for case in found if case.settings.dtype == "bfloat16"], "backend") == {"torch"}
    assert not any(support.refusal(case.definition, case.settings) for case in found)


def test_the_baseline_is_the_sweeps_and_compilers_come_last():
    (comparison,) = space.planned(["hub:org/m"], (), Goal()).plan.comparisons
    first = comparison.cases[0]
    assert (comparison.baseline, first.settings.threads) == (first.id, 8)
    assert vars(first.settings) | {"threads": None} == vars(plan(["hub:org/m"]).plan.cases[0].settings)
    compiled = [case.settings.compile == "jit" for case in comparison.cases]
    assert compiled == sorted(compiled)


def test_half_precision_is_tried_where_it_can_help(monkeypatch):
    monkeypatch.setattr(machine, "has_bfloat16", lambda: False)
    found = cases("hub:org/m")
    assert (values(found, "dtype"), values(found, "autocast")) == ({"float32"}, {None})
    assert "dtype" not in found[0].contender
    found = cases("llm:org/m")
    assert (values(found, "dtype"), values(found, "quantize")) == (
        {"float32", "bfloat16"},
        {"none", "int8", "int4"},
    )
    found = cases("hub:org/m device=cuda")
    assert (values(found, "tf32"), values(found, "threads")) == ({False, True}, {None})


def test_layouts_are_tried_for_images():
    assert values(cases("+experiment=conv_sweep only=late_3x3"), "layout") == {"native", "nchw", "nhwc"}
    assert values(cases(f"{RELU} batch_size=1"), "layout") == {"native"}


@pytest.mark.parametrize(
    "axes", ["backend=torch,openvino", "threads=1,2", "backend=torch quantize=none,int8"]
)
def test_the_users_axes_are_searched_and_no_others(axes):
    line = f"hub:org/m {axes}"
    assert {case.id for case in cases(line)} == {case.id for case in plan(line.split()).plan.cases}


def test_one_value_pins_a_setting_and_leaves_the_rest_to_the_search():
    found = cases("hub:org/m threads=2 quantize=none")
    assert (values(found, "threads"), values(found, "quantize")) == ({2}, {"none"})
    assert len(values(found, "backend")) == 3
    found = cases("hub:org/m backend=inductor")
    assert (values(found, "backend"), values(found, "compile")) == ({"torch"}, {"jit"})
    assert len(values(found, "threads")) == 4


def test_a_name_of_the_users_own_is_not_taken_for_a_setting():
    found = cases("+benchmarks.r={op:relu,inputs:{x:[quantize]}} params.quantize=7")
    assert {case.definition.inputs["x"].shape for case in found} == {(7,)}


@pytest.mark.parametrize(
    ("words", "sizes"), [("", {1, 4, 16}), ("batch_size=8", {8}), ("matrix.batch_size=[2,3]", {2, 3})]
)
def test_throughput_searches_batch_sizes(words, sizes):
    assert values(cases(f"{RELU} backend=numpy {words}", throughput=True), "batch_size") == sizes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("+benchmarks.r={op:relu,inputs:{x:[8]}}", "--goal throughput searches batch_size"),
        (f"{RELU} hydra/launcher=joblib", "takes no launcher"),
    ],
)
def test_what_cannot_be_tuned_is_refused(line, message):
    with pytest.raises(ConfigError, match=message):
        cases(line, throughput=True)


@pytest.mark.parametrize(
    ("flag", "text", "amount"),
    [
        *(("budget", "4m", 240), ("budget", "90", 90), ("budget", "1.5h", 5400), ("max-p99", "50ms", 0.05)),
        *(("max-memory", "2GiB", 2**31), ("max-memory", "500 MB", 5e8), ("max-memory", "500", None)),
        *(("max-p99", "50", None), ("budget", "0s", None), ("budget", "soon", None), ("budget", "-1m", None)),
    ],
)
def test_amounts_have_units(flag, text, amount, capsys):
    parser = arguments.parsers()[1]["tune"]
    if amount:
        assert vars(parser.parse_args([f"--{flag}={text}"]))[flag.replace("-", "_")] == amount
    else:
        with pytest.raises(SystemExit):
            parser.parse_args([f"--{flag}={text}"])
        assert "Write it as" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("args", "has_lines"), [("in_features:8,out_features:2", True), ("_args_:[8,2]", False)]
)
def test_a_factory_whose_arguments_hydra_builds_gets_no_lines_to_run_it(tmp_path, args, has_lines):
    entry = f"+benchmarks.r={{factory:{{torch:{{_target_:torch.nn.Linear,{args}}}}},inputs:{{x:[1,8]}}}}"
    (case,) = plan([entry, "backend=torch"]).plan.cases
    inputs = {"x": {"shape": [1, 8], "dtype": "float32"}}
    ran = record(contender="torch", inputs=inputs, details={"returns": "module"})
    assert (snippet(case, ran, tmp_path) is not None) == has_lines
