import shutil

import numpy as np
import onnx
import pytest
import yaml
from onnx import TensorProto, helper

from mlbench.config.sweep import plan
from mlbench.errors import ConfigError

KERNELS = (
    "import numpy as np\ndef old(x, axis=0): return x.sum(axis)\ndef new(x, axis=0): return np.sum(x, axis)\n"
)


def save_model(path, shape=("batch", 4), dtype=TensorProto.FLOAT):
    x, y = (helper.make_tensor_value_info(name, dtype, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "g", [x], [y])
    path.parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path)


@pytest.fixture
def folder(project):
    for name in "a.py", "b.py", "v2/a.py":
        project.write(KERNELS, name, under=".")
    project.write("import numpy, torch\ndef f(x): return x.sin()\n", "t.py", under=".")
    project.write("def f(x): return x + 1\n", "bare.py", under=".")
    for name in "model.onnx", "v2/model.onnx", "epoch=3, ${best}.v1.ONNX":
        save_model(project.folder / name)
    save_model(project.folder / "open.onnx", ("batch", "length"))
    save_model(project.folder / "half.onnx", dtype=TensorProto.FLOAT16)
    np.save("x.npy", np.ones((3, 5), np.float32))
    return project.folder


def cases(line):
    return plan(line.split() if isinstance(line, str) else line).plan.cases


@pytest.mark.parametrize(
    ("word", "backends"),
    [
        ("model.onnx", {"onnxruntime", "openvino"}),
        ("epoch=3, ${best}.v1.ONNX", {"onnxruntime", "openvino"}),
        ("hub:org/bert-2.1", {"torch", "onnxruntime", "openvino"}),
        ("llm:org/chat", {"torch", "onnxruntime", "openvino", "ctranslate2"}),
    ],
)
def test_a_model_runs_on_the_runtimes_that_take_it(folder, word, backends):
    found = cases([word])
    assert {case.settings.backend for case in found} == backends
    assert {case.definition.target for case in found} == {word.split(":")[-1]}


def test_a_file_runs_in_its_own_precision(folder):
    assert {case.settings.dtype for case in cases("half.onnx")} == {"float16"}


def test_several_models_are_benchmarks_of_their_own(folder):
    comparisons = plan(["model.onnx", "v2/model.onnx", "hub:org/b", "revision=v1"]).plan.comparisons
    assert [each.benchmark for each in comparisons] == ["model", "v2_model", "org_b"]
    assert comparisons[2].cases[0].definition.options["revision"] == "v1"


@pytest.mark.parametrize(
    ("words", "variants"),
    [
        ("a.py:old a.py:new", ["old", "new"]),
        ("b.py:old a.py:old", ["b", "a"]),
        ("a.py:old a.py:new b.py:old", ["a_old", "a_new", "b_old"]),
        ("a.py:old v2/a.py:old", ["old", "v2_old"]),
        ("numpy:tanh numpy:sin", ["tanh", "sin"]),
        ("a.py:old", [None]),
    ],
)
def test_functions_are_variants_and_the_first_is_the_baseline(folder, words, variants):
    (comparison,) = plan([*words.split(), "inputs.x=256x128"]).plan.comparisons
    assert [case.settings.variant for case in comparison.cases] == variants
    assert [case.definition.target["numpy"]["call"] for case in comparison.cases] == words.split()
    assert comparison.baseline == comparison.cases[0].id
    assert comparison.cases[0].definition.inputs["x"].shape == (256, 128)


@pytest.mark.parametrize(
    ("words", "contenders"),
    [
        ("t.py:f", [("torch", "eager")]),
        ("t.py:f backend=pytorch,inductor", [("torch", "eager"), ("torch", "jit")]),
        ("bare.py:f backend=numpy,jax", [("numpy", "eager"), ("jax", "jit")]),
    ],
)
def test_the_backend_is_the_one_named_or_else_the_one_imported(folder, words, contenders):
    assert [(c.settings.backend, c.settings.compile) for c in cases(f"{words} inputs.x=4")] == contenders


def test_a_benchmarks_keys_are_overrides(folder):
    (case,) = cases(
        "a.py:old inputs.y=2x3 inputs.y.dtype=int32 inputs.y.range=[0,9] inputs.x=x.npy "
        "tolerance=1e-3 reference=a.py:new args.axis=1"
    )
    inputs = case.definition.inputs
    assert list(inputs) == ["y", "x"]
    assert (inputs["y"].shape, inputs["y"].dtype, inputs["y"].range) == ((2, 3), "int32", (0, 9))
    assert (inputs["x"].shape, inputs["x"].file) == ((3, 5), "x.npy")
    assert (case.definition.tolerance, case.definition.args) == (1e-3, {"axis": 1})
    assert case.definition.options["reference"] == "a.py:new"


@pytest.mark.parametrize(
    "line",
    [
        "model.onnx batch_size=1,8 threads=1 measure=quick out=elsewhere",
        "half.onnx backend=onnxruntime env.A=1.10 tag=1.10,no",
        "a.py:old a.py:new inputs.x=4x4,[8,2] args.axis=0,1 baseline=new",
        "a.py:old inputs.mode=[n,n],x.npy n=2,3",
        "t.py:f inputs.x=4 backend=torch,inductor measure=thorough measure.seconds=2",
        "hub:org/b args.sequence=16,32 quantize=none,int8 quality.cosine=0.99",
        "llm:org/c phase=decode args.new_tokens=4",
    ],
)
def test_the_equivalent_file_has_the_same_comparisons(folder, project, line):
    sweep = plan(line.split())
    ((name, text),) = sweep.configs.items()
    project.write(text, f"{name}.yaml")
    again = plan([f"+{name.replace('/', '=')}"])
    assert again.plan.comparisons == sweep.plan.comparisons
    assert again.out is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gone.onnx", "command line: file: cannot read 'gone.onnx'"),
        ("open.onnx", "[batch, length]. Give the shape under `inputs`. Here, write inputs.x=SHAPE"),
        ("a.py:old", "Here, write inputs.x=SHAPE with an x between the sizes, such as 8x64"),
        ("gone.py:f inputs.x=4", "there is no file gone.py"),
        ("bare.py:f inputs.x=4", "say whose tensors the code takes, as in backend=numpy"),
        ("a.py:old inputs.x=4 backend=nmpy", "Did you mean 'numpy'?"),
        ("a.py:old a.py:old inputs.x=4", "named twice"),
        ("a.py:old model.onnx", "run them apart"),
        ("model.onnx +experiment=ops", "run the two apart"),
        ("model.onnx keywords=true", "unknown setting or name 'keywords'"),
        ("model.onnx a.py", "name a function in it"),
    ],
)
def test_mistakes_are_named(folder, line, message):
    with pytest.raises(ConfigError) as caught:
        cases(line)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("word", "advice"),
    [
        ("a.py", "a.py:my_function"),
        ("weights.pt", "FILE.onnx, FILE.keras"),
        ("org/bert", "hub:org/bert"),
        ("saved", "hub:saved"),
        ("plna", "Did you mean 'plan'?"),
    ],
)
def test_a_word_that_is_no_model_gets_advice(folder, project, word, advice):
    project.write("{}", "saved/config.json", under=".")
    assert advice in project.types(word, status=2)


def test_cfg_prints_the_experiment(folder, project):
    config = yaml.safe_load(project.types("model.onnx", "--cfg", "job"))
    assert config["benchmarks"] == {"model": {"file": "model.onnx"}}


@pytest.mark.slow
def test_a_run_ends_in_an_answer_and_a_file_to_grow(user):
    user.write(
        "k.py",
        "import numpy as np\ndef slow(x): return np.array([v * 2 for v in x])\ndef fast(x): return x * 2",
    )
    few = ("measure=quick", "measure.processes=4")
    first = user.sweeps("k.py:slow", "k.py:fast", "inputs.x=4096", *few)
    assert "k: fast is the fastest. It takes 0.0" in user.printed
    assert (
        "copy out/conf/experiment/k.yaml to conf/experiment/ and run: mlbench +experiment=k" in user.printed
    )
    shutil.copy(user.folder / "out/conf/experiment/k.yaml", user.folder / "conf/experiment")
    planned = user.types("plan", "+experiment=k")
    assert [record["id"] in planned for record in first] == [True, True]
