import subprocess
import sys
from pathlib import Path

import pytest

from mlbench.config.sweep import plan
from mlbench.errors import ConfigError, Invalid
from mlbench.kinds.layer import signatures
from mlbench.kinds.registry import by_key
from mlbench.planning.support import refusal
from mlbench.worker import Settings
from tests.harness import definition

KIND = by_key()["layer"][0]
X = {"x": (2, 4)}


def resolved(target, inputs=X, options=(), **args):
    return KIND.resolve(definition(target, inputs, kind="layer", options=options, **args), Settings("jax"))


@pytest.mark.parametrize(
    ("name", "args", "said"),
    [
        ("PRelu", {}, "layer: unknown Keras layer 'PRelu'. Did you mean 'PReLU'?"),
        ("Dense", {"unit": 3}, "args.unit: unknown Dense argument 'unit'. Did you mean 'units'?"),
        ("Dense", {}, "Dense needs the argument 'units'"),
        ("Conv2D", {"filters": 1, "kernel_size": 1, "rank": 3}, "unknown Conv2D argument 'rank'"),
        ("ReLU", {"dtype": "float16"}, "follows the `dtype` setting"),
        (7, {}, "expected the name of a Keras layer"),
        ("Bidirectional", {"layer": {"layer": "LTSM"}}, "args.layer.layer: unknown Keras layer 'LTSM'"),
        ("Bidirectional", {"layer": {"layer": "LSTM", "arg": {}}}, "Did you mean 'args'?"),
        ("RNN", {"cell": [{"layer": "GRUCell", "args": {"unit": 2}}]}, "args.cell.0.args.unit: unknown"),
    ],
)
def test_a_bad_layer_is_refused(name, args, said):
    with pytest.raises(Invalid) as caught:
        resolved(name, **args)
    assert said in str(caught.value)


def test_inherited_arguments_and_aliases_are_known():
    assert resolved("MaxPool2D", name="pool", trainable=False).args == {"name": "pool", "trainable": False}
    assert KIND.takes(definition("LSTM", kind="layer"), "return_sequences")
    assert not KIND.takes(definition("ReLU", kind="layer"), "units")
    assert KIND.takes(definition("LeakyReLU", kind="layer"), "alpha")


def test_inputs():
    two = {**X, "y": (2, 4)}
    with pytest.raises(Invalid, match="add `as_list: true`"):
        resolved("Attention", two)
    assert resolved("Add", two, {"as_list": True}).options == {"as_list": True}
    assert resolved("ReLU", options={"as_list": False}) == resolved("ReLU")
    indices = resolved("Embedding", input_dim=9, output_dim=2).inputs["x"]
    assert (indices.dtype, indices.range) == ("int32", (0, 9))
    with pytest.raises(Invalid, match="embedding's 9 rows"):
        resolved("Embedding", {"x": {"shape": (2,), "range": (0, 10)}}, input_dim=9, output_dim=2)


def test_names_are_known_without_any_framework(monkeypatch, tmp_path):
    with_frameworks = signatures.layers()
    for name in "tensorflow", "jax", "torch":
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert signatures.layers.__wrapped__() == with_frameworks != {}
    assert list(tmp_path.glob("mlbench/keras-*.json"))


def test_without_keras_the_names_are_left_to_the_worker(monkeypatch):
    monkeypatch.setattr(signatures, "layers", dict)
    assert resolved("Dens", unit=3).target == "Dens"


@pytest.mark.parametrize(
    ("backend", "settings", "said"),
    [
        ("paddle", {}, "Keras does not run on paddle"),
        ("tf", {"mode": "eval"}, "no mode=eval"),
        ("tf", {"mode": "grad", "loop": "keras"}, "predict or fit"),
        ("tf", {"layout": "nchw"}, "use layout=native"),
        ("tf", {"shards": 2}, "use shards=1"),
    ],
)
def test_no_setting_is_ignored(backend, settings, said):
    assert said in refusal(resolved("ReLU"), Settings(backend, **settings))


def test_the_families_make_up_keras_layers():
    def benchmarks(*experiments):
        found = plan([f"+experiment={','.join(experiments)}", "backend=jax"]).plan.comparisons
        return {each.benchmark: each.cases[0].id for each in found}

    shipped = {path.stem for path in Path(__file__).parents[2].glob("conf/experiment/keras_*.yaml")}
    families = shipped - {"keras_layers", "keras_call_styles"}
    whole = benchmarks("keras_layers")
    assert (len(whole), len(families)) == (71, 11)
    assert benchmarks(*families) == whole
    with pytest.raises(ConfigError, match="num_samples"):
        plan(["+experiment=keras_core", "num_samples=40"])


def test_planning_imports_no_framework():
    code = (
        "import sys; from mlbench.config.sweep import plan; plan(['+experiment=keras_rnn']);"
        "assert not {'keras', 'tensorflow', 'jax', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
