"""The shipped models as graphs: their structure, their arguments and their seeded weights."""

import math

import numpy as np
import pytest

from mlbench.checking.references import sampling
from mlbench.errors import Invalid
from mlbench.graphs.models.resnet import SIZES
from mlbench.kinds.registry import by_key
from tests.harness import check, definition
from tests.operators.local import Local


def model(name, **args):
    return definition(name, kind="model", **args)


def count(graph, op):
    return sum(node.op == op for node in graph.nodes)


def parameters(graph):
    return sum(math.prod(tensor.shape) for tensor in graph.inputs if tensor.name in graph.weights)


@pytest.mark.parametrize(
    ("size", "published"), [(18, 11_689_512), (34, 21_797_672), (50, 25_557_032), (152, 60_192_808)]
)
def test_resnet_has_the_published_number_of_parameters(size, published):
    assert parameters(Local(model("resnet", size=size, channels=3), mode="train").graph) == published


@pytest.mark.parametrize("size", SIZES)
def test_a_resnet_is_as_deep_as_its_name_and_keeps_its_activations_sane(size):
    local = Local(model("resnet", size=size, image_size=16, classes=50))
    weighted = [n for n in local.graph.nodes if n.op in ("conv2d", "fc") and "shortcut" not in n.scope]
    assert len(weighted) == size
    if size in (18, 50, 110):
        assert 0.2 < local.outputs()[0].std() < 20


def test_resnet_norms_and_shortcuts():
    def graph(mode="train", **args):
        return Local(model("resnet", image_size=64, **args), mode=mode).graph

    assert [count(graph(mode), "batch_norm") for mode in ("infer", "eval", "train")] == [0, 0, 20]
    assert count(graph("infer", norm="group"), "group_norm") == 20
    assert all(len(node.inputs) == 3 for node in graph(norm="none").nodes if node.op == "conv2d")
    assert [count(graph(shortcut=shortcut), "conv2d") for shortcut in "ABC"] == [17, 20, 25]


@pytest.mark.parametrize(
    ("written", "key", "words"),
    [
        (model("resnt"), "model", "Did you mean 'resnet'"),
        (model("resnet", sise=18), "args.sise", "Did you mean 'size'"),
        (model("resnet", size=19), "args.size", "14, 18, 20"),
        (model("resnet", norm="bach"), "args.norm", "Did you mean 'batch'"),
        (model("resnet", norm="group", norm_groups=7), "args.norm_groups", "does not divide 64"),
        (model("resnet", image_size=32), "args.image_size", "one value per channel"),
        (model("transformer", heads=3), "args.heads", "does not divide"),
        (model("multi_shard", depth=0), "args.depth", "1 or more"),
        (model("multi_shard", depth=10**8), "args.depth", "10000 or fewer"),
        (model("mlp", layers=10**8), "args.layers", "10000 or fewer"),
        (model("lstm", layers=10**8), "args.layers", "10000 or fewer"),
        (definition("mlp", {"x": (1, 2)}, kind="model"), "inputs", "makes its own inputs"),
    ],
)
def test_bad_arguments_are_named(written, key, words):
    with pytest.raises(Invalid, match=words) as error:
        Local(written, mode="train")
    assert error.value.key == key


def test_an_argument_from_the_command_line_applies_where_the_model_has_it():
    takes = by_key()["model"][0].takes
    assert takes(model("resnet"), "size")
    assert not takes(model("mlp"), "size")


def test_weights_are_the_same_in_every_mode_and_biases_are_not_zero():
    infer, train = (Local(model("mlp", hidden_size=8), mode=mode).arrays for mode in ("infer", "train"))
    assert train.keys() - infer.keys() == {"labels"}
    assert all(np.array_equal(array, train[name]) for name, array in infer.items())
    assert infer["head/bias"].all()


def test_training_counts_no_gradient_for_the_data():
    chain = model("multi_shard", hidden_size=100, depth=2)
    forward, training = (Local(chain, mode=mode, batch_size=8).work() for mode in ("infer", "train"))
    assert training.flops == pytest.approx(2.5 * forward.flops, rel=0.02)
    assert (training.items, Local(model("mlp")).work().items) == (8, 64)


@pytest.mark.parametrize("mode", ["grad", "train"])
def test_a_frozen_embedding_saves_a_recurrent_layer_one_product(mode):
    written = model("rnn", timesteps=2, vocabulary=2, input_size=300, hidden_size=100)
    projection, state = (2 * 2 * 100 * width for width in (300, 100))
    flops = Local(written, mode=mode, batch_size=1).work().flops
    assert flops == pytest.approx(2 * projection + 3 * state, rel=0.01)


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime", "openvino"])
@pytest.mark.parametrize(
    "written",
    [
        model("resnet", size=8, image_size=20, classes=5, norm="group", norm_groups=4),
        model("transformer", timesteps=3, hidden_size=8, heads=2),
        definition("split", {"x": (2, 6)}, sizes=2, axis=1),
    ],
)
def test_backends_without_gradients_evaluate_a_loss(backend, written):
    outcome = check(written, backend, mode="eval")
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference"), outcome.reason
    assert outcome.evidence["out.0"].shape == ()


def test_a_classifier_that_is_too_large_to_check_whole_still_has_every_class_checked():
    graph = Local(model("resnet"), batch_size=8).graph
    assert sampling.choose(graph, 1e6, 0).describe(graph.outputs[0]) == "2x1000 of 8x1000"


def test_a_sweep_reports_throughput_per_batch(user):
    words = ("backend=numpy", "args.depth=1,2", "batch_size=4", "batches_per_step=3", "measure=quick")
    records = user.sweeps("+experiment=multi_shard", *words)
    assert sorted(record["args"]["depth"] for record in records) == [1, 2]
    for record in records:
        assert record["items_per_second"] == pytest.approx(4 / record["seconds"]["median"])
