"""The PopART backend in real workers, against the double."""

import numpy as np
import onnx
import pytest

from mlbench.graphs.operators import OPERATORS
from mlbench.worker.optimizers import OPTIMIZERS
from mlbench_popart import staging
from mlbench_popart.settings import Ipu
from tests.backends.test_onnx_export import EXAMPLES, INDEX, LENGTHS
from tests.harness import check, definition
from tests.popart.sdk import interpreter

CHAIN = definition("multi_shard", kind="model", hidden_size=6, depth=4)
LSTM = definition("lstm", kind="model", timesteps=3, input_size=2, hidden_size=4)
CONV = definition("conv2d", {"x": (1, 2, 5, 5), "w": (3, 2, 3, 3)})
MODES = ("infer", "eval", "train")


def resnet(size):
    return definition("resnet", kind="model", size=size, image_size=32, classes=5)


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    return interpreter(tmp_path_factory.mktemp("sdk"))


def run(python, written=CHAIN, ipu=(), **settings):
    own = {f"ipu.{key}": value for key, value in dict(ipu).items()}
    return check(written, "popart", interpreter=python, **{"device": "ipu", **own, **settings})


def passes(*args, **settings):
    outcome = run(*args, **settings)
    assert outcome.status == "ok", outcome.reason
    assert outcome.verdict.against in ("reference", "statistics")
    return outcome


@pytest.mark.parametrize(("op", "shapes", "args"), EXAMPLES, ids=[example[0] for example in EXAMPLES])
def test_every_operator_is_right(sdk, op, shapes, args):
    integers = {"dtype": "int64", "range": (1, 3)}
    specs = [{"shape": spec[0], **integers} if spec in (INDEX, LENGTHS) else spec for spec in shapes]
    names = "abc" if OPERATORS[op].variadic else OPERATORS[op].input_names
    written = definition(op, zip(names, specs, strict=False), **args)
    if args.get("to") == "int64":
        assert "no int64" in run(sdk, written).reason
    else:
        passes(sdk, written)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("written", [resnet(8), LSTM], ids=["resnet", "lstm"])
def test_the_models_run_in_every_mode(sdk, written, mode):
    outcome = passes(sdk, written, mode=mode, batch_size=2)
    assert (outcome.settings["device"], outcome.inspection.unranked) == ("ipu", None)


def test_a_frozen_weight_is_not_among_those_that_popart_trains(sdk, monkeypatch):
    write, held = staging.write_model, []

    def watched(graph, job):
        write(graph, job)
        held.extend(weight.name for weight in onnx.load(staging.model_path(job)).graph.initializer)

    monkeypatch.setattr(staging, "write_model", watched)
    sizes = {"timesteps": 4, "vocabulary": 5, "input_size": 3, "hidden_size": 4}
    written = definition("rnn", kind="model", cell="lstm", rnn_type="bi", **sizes)
    passes(sdk, written, mode="train", batch_size=3, shards=2)
    assert held and not any("embedding" in name for name in held)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimizer_follows_its_formula_in_a_device_loop(sdk, optimizer):
    outcome = passes(sdk, mode="train", optimizer=optimizer, batches_per_step=4)
    assert "optimizer's formulas" in outcome.verdict.scope
    assert outcome.first.batches_per_call == len(set(outcome.evidence["looped"])) == 4


def test_an_operator_trains_its_inputs(sdk):
    assert {"grad.x", "grad.w"} <= set(passes(sdk, CONV, mode="train").evidence)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shards", "ipu", "ipus"),
    [
        (3, {}, 4),
        (2, {"sharding": "auto"}, 2),
        (2, {"pipeline": True}, 2),
        (1, {"replicas": 2}, 2),
        (2, {"pipeline": True, "replicas": 2, "data": "synthetic"}, 4),
    ],
    ids=["manual", "auto", "pipeline", "replicas", "all"],
)
def test_several_ipus_compute_the_same(sdk, mode, shards, ipu, ipus):
    ipu = {**ipu, "recompute": mode == "train"}
    outcome = passes(sdk, mode=mode, shards=shards, batches_per_step=3, ipu=ipu)
    assert Ipu(**outcome.settings["ipu"]) == Ipu(**ipu)
    assert outcome.details["device"].startswith(f"IPUs: {ipus} x")
    assert outcome.first.batches_per_call == 3 * ipu.get("replicas", 1)
    places = [text[:5] for key, text in outcome.details.items() if key.startswith("shard")]
    assert places == [f"ipu:{shard}" for shard in range(shards) if shards > 1]
    fewer_updates = mode == "train" and ("pipeline" in ipu or "replicas" in ipu)
    assert bool(outcome.inspection.unranked) == (fewer_updates or "data" in ipu)


def test_synthetic_data_says_what_was_checked(sdk):
    outcome = passes(sdk, ipu={"data": "synthetic"})
    assert "synthetic" in outcome.inspection.unranked
    assert "checked in a second session" in outcome.inspection.notes[0]
    assert np.array_equal(outcome.evidence["out.0"], passes(sdk).evidence["out.0"])


def test_the_simulator_needs_no_ipu_and_is_not_ranked(tmp_path):
    python = interpreter(tmp_path, ipus=0)
    outcome = passes(python, shards=2, ipu={"simulate": True})
    assert "simulator" in outcome.inspection.unranked
    assert outcome.details["device"].startswith("simulated IPUs: 2")
    outcome = run(python, shards=2)
    assert (outcome.status, "needs 2 IPU" in outcome.reason) == ("unavailable", True)


def test_convolution_options_are_read_back(sdk):
    ipu = {"available_memory": 0.25, "partials": "half", "dithering": False}
    assert Ipu(**passes(sdk, CONV, dtype="float16", ipu=ipu).settings["ipu"]) == Ipu(**ipu)


@pytest.mark.parametrize(("size", "asked", "given"), [(18, None, 0.4), (18, 0.7, 0.7), (20, None, None)])
def test_resnet_18_has_its_own_memory_proportion(sdk, size, asked, given):
    outcome = passes(sdk, resnet(size), batch_size=1, ipu={"available_memory": asked})
    assert outcome.settings["ipu"]["available_memory"] == given


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"device": "cpu"}, "use device=ipu"),
        ({"device": "ipu:1"}, "use device=ipu"),
        ({"mode": "grad"}, "no mode=grad"),
        ({"dtype": "float64"}, "no float64"),
        ({"dtype": "bfloat16"}, "no bfloat16"),
        ({"tf32": True}, "TF32"),
        ({"written": definition("reshape", {"x": (2, 3)}, shape=[6]), "view": True}, "view=false"),
        ({"cache": "cold"}, "cache=warm"),
        ({"mode": "train", "dtype": "float16", "optimizer": "adam"}, "underflow"),
        ({"ipu": {"recompute": True}}, "mode=train"),
        ({"ipu": {"replicas": 3}}, "ipu.replicas=4"),
        ({"ipu": {"sharding": "auto"}, "shards": 3}, "shards=2, 4"),
        ({"ipu": {"pipeline": True}}, "shards=2"),
        ({"ipu": {"pipeline": True}, "shards": 2, "mode": "train", "batches_per_step": 2}, "step=3"),
        ({"ipu": {"available_memory": 0.5}}, "has none"),
        ({"written": CONV, "ipu": {"partials": "half"}}, "dtype=float16"),
        ({"written": CONV, "layout": "nhwc"}, "layout=nchw"),
        ({"written": LSTM, "rnn_impl": "loop"}, "rnn_impl=fused or unrolled"),
        ({"written": definition("cast", {"x": (2,)}, to="float64")}, "no float64"),
        (
            {"written": definition("conv2d_transpose", {"x": (1, 1, 4, 4), "w": (1, 1, 2, 2)}, dilation=2)},
            "no dilation",
        ),
    ],
)
def test_what_it_cannot_apply_is_unsupported(sdk, settings, reason):
    outcome = run(sdk, **settings)
    assert (outcome.status, reason in outcome.reason) == ("unsupported", True), outcome.reason


@pytest.mark.parametrize(
    ("variables", "settings", "status", "reason"),
    [
        ({"fault": "summed"}, {"mode": "train", "ipu": {"replicas": 2}}, "mismatch", "gradients call for"),
        (
            {"fault": "summed"},
            {"mode": "train", "shards": 2, "batches_per_step": 3, "ipu": {"pipeline": True}},
            "mismatch",
            "the loop's first losses",
        ),
        ({"fault": "replica"}, {"ipu": {"replicas": 2}}, "mismatch", "replicas"),
        ({"fault": "one_ipu"}, {"shards": 2}, "error", "on 1 IPU"),
        ({"bytes": 100}, {}, "oom", "more shards"),
    ],
)
def test_a_device_that_goes_wrong_gives_no_time(tmp_path, variables, settings, status, reason):
    outcome = run(interpreter(tmp_path, **variables), **settings)
    assert (outcome.status, reason in outcome.reason) == (status, True), outcome.reason
