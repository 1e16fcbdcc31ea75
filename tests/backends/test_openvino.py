"""What the operators' property tests cannot see: precision, threads, files, quantisation and telemetry.

Only workers import OpenVINO, so that the tests themselves report nothing either.
"""

import os
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from mlbench.settings import Measure
from mlbench.worker import Job, Settings, Unsupported, system
from mlbench.worker.parts.onnx_file import OnnxFile
from mlbench_openvino import backend
from tests import harness
from tests.harness import check, definition
from tests.models.test_recurrent import layer
from tests.profiles.profiled import profiled

SETTINGS = Settings("openvino", compile="graph", threads=1)
SQUARES = {"x": (4, 4), "y": (4, 4)}
FC = {"x": (4, 8), "w": (8, 3), "b": (3,)}
WIDTH = 64
RANDOM = np.random.RandomState(0)
WEIGHTS = {name: (RANDOM.standard_normal((WIDTH, WIDTH)) / 8).astype(np.float32) for name in "uvw"}
ROWS = f"(float[N, {WIDTH}] x) => (float[N, {WIDTH}] y)"
DENSE = f"{ROWS} {{ a = MatMul(x, u) b = Relu(a) c = MatMul(b, v) d = Relu(c) y = MatMul(d, w) }}"
ATTENTION = f"""{ROWS} {{
    q = MatMul(x, u) k = Transpose(x) s = MatMul(q, k) p = Softmax(s) a = MatMul(p, x) y = MatMul(a, w) }}"""
FLAGS = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else []
HAS = {"bfloat16": "avx512_bf16" in FLAGS, "float16": "avx512_fp16" in FLAGS}


@pytest.fixture
def saved(tmp_path):
    def save(text, inputs=(), weights=WEIGHTS):
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20, "mine": 1]> model {text}')
        used = {name for node in model.graph.node for name in node.input}
        model.graph.initializer.extend(onnx.numpy_helper.from_array(weights[n], n) for n in used & {*weights})
        onnx.save(model, tmp_path / "model.onnx")
        return definition(str(tmp_path / "model.onnx"), inputs, kind="file")

    return save


def beside(function, **payload):
    """Call a function of this module in a worker."""
    settings = replace(SETTINGS, env={"PYTHONPATH": str(harness.ROOT)})
    return harness.call_beside(settings, f"{__name__}:{function.__name__}", payload)


@pytest.mark.parametrize("threads", [1, 2])
def test_settings_are_read_back_from_the_compiled_model(threads):
    outcome = check(definition("matmul", SQUARES), "openvino", threads=threads)
    expected = {"threads": threads, "device": "cpu", "tf32": False, "compile": "graph", "layout": None}
    assert (outcome.status, outcome.settings) == ("ok", expected)


def on_one_cpu(payload):
    cpu = max(os.sched_getaffinity(0))
    system.pin([cpu])
    try:
        backend.start(Job("graph", replace(SETTINGS, threads=payload["threads"]), ""))
    except Unsupported as refusal:
        return str(refusal)
    return all(os.sched_getaffinity(int(task)) == {cpu} for task in os.listdir("/proc/self/task"))


def test_it_keeps_to_the_cpus_of_its_process_and_says_if_that_costs_threads():
    assert beside(on_one_cpu, threads=1) is True
    assert "would use 1 thread(s)" in beside(on_one_cpu, threads=2)


def test_float32_is_not_computed_in_bfloat16(saved):
    outcome = check(saved(DENSE), "openvino", batch_size=16)
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference")


def test_activations_that_meet_compressed_weights_are_not_rounded(saved):
    weights = {
        "q": RANDOM.randint(0, 256, (WIDTH, WIDTH)).astype(np.uint8),
        "s": np.float32([[0.01] * WIDTH]),
    }
    written = saved(f"{ROWS} {{ c = Cast<to = 1>(q) m = Mul(c, s) y = MatMul(x, m) }}", weights=weights)
    outcome = check(written, "openvino", batch_size=4)
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference"), outcome.reason


@pytest.mark.parametrize("dtype", HAS)
def test_a_half_runs_only_on_a_cpu_that_has_it(dtype):
    outcome = check(definition("matmul", SQUARES), "openvino", dtype=dtype)
    assert outcome.status == ("ok" if HAS[dtype] else "unsupported"), outcome.reason


@pytest.mark.parametrize("dtype", HAS)
def test_autocast_takes_effect_or_is_refused(saved, dtype):
    outcome = check(saved(DENSE), "openvino", autocast=dtype, batch_size=16)
    if HAS[dtype]:
        assert (outcome.status, outcome.settings["autocast"]) == ("ok", dtype), outcome.reason
        exact = check(saved(DENSE), "openvino", batch_size=16).evidence["out.0"]
        assert 1e-4 < np.abs(outcome.evidence["out.0"] - exact).max() < 0.1
    else:
        assert outcome.status == "unsupported"
        assert f"no {dtype} on this CPU" in outcome.reason


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"dtype": "float64"}, "no float64"),
        ({"tf32": True}, "use tf32=false"),
        ({"device": "cuda"}, "use device=cpu"),
        ({"mode": "grad"}, "no mode=grad"),
        ({"shards": 2}, "shards"),
        ({"compile_options": {"NO_SUCH_KEY": 1}}, "Unsupported property NO_SUCH_KEY"),
        ({"compile_options": {"TBB_PARTITIONER": "sideways"}}, "does not take these compile_options"),
        ({"compile_options": {"INFERENCE_NUM_THREADS": 1}}, "`threads` decides"),
        ({"compile_options": {"PERFORMANCE_HINT": "THROUGHPUT"}}, "`threads` decides"),
        ({"compile_options": {"INFERENCE_PRECISION_HINT": "bf16"}}, "`dtype` and `autocast` decide"),
        ({"compile_options": {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 32}}, "`dtype` and `autocast` decide"),
    ],
)
def test_settings_that_it_cannot_apply_are_unsupported(settings, reason):
    outcome = check(definition("matmul", SQUARES), "openvino", **settings)
    assert outcome.status == "unsupported"
    assert reason in outcome.reason


def test_compile_options_reach_the_compiler(tmp_path):
    options = {"CACHE_DIR": str(tmp_path)}
    assert check(definition("matmul", SQUARES), "openvino", compile_options=options).status == "ok"
    assert list(tmp_path.glob("*.blob"))


VECTOR = "(float[8] x) => (float[8] y)"
HUGE = {"i": {"shape": (8,), "range": (2**31, 2**32)}}


@pytest.mark.parametrize(
    ("text", "inputs", "reason"),
    [
        (f"{VECTOR} {{ y = mine.Twice(x) }}", {}, "no operator mine.Twice"),
        (
            f"{VECTOR} {{ r = Constant<value = float {{0.5}}>() t = Constant<value = bool {{1}}>() "
            "y = Dropout(x, r, t) }",
            {},
            "cannot convert this Dropout",
        ),
        (
            f"{VECTOR} {{ a = Cast<to = 11>(x) b = Exp(a) y = Cast<to = 1>(b) }}",
            {},
            "float64 part in float32",
        ),
        (
            f"{VECTOR} {{ a = Cast<to = 10>(x) b = Exp(a) y = Cast<to = 1>(b) }}",
            {},
            "float16 part in float32",
        ),
        ("(int64[8] x) => (int64[8] y) { y = Add(x, x) }", {}, "in int32"),
        ("(int64[8] i) => (float[8] y) { y = Cast<to = 1>(i) }", HUGE, "narrows int64 to int32"),
    ],
)
def test_a_file_that_it_would_not_run_as_written_is_unsupported(saved, text, inputs, reason):
    outcome = check(saved(text, inputs), "openvino")
    assert outcome.status == "unsupported"
    assert reason in outcome.reason


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        # Outputs that are out of order, and an input that is unused or is itself an output.
        ("(float[4] a, float[4] x) => (float[4] z, float[4] y, float[4] x) { y = Relu(x) z = Neg(x) }", {}),
        (f"{VECTOR} {{ y = Identity(x) }}", {}),
        ("(float[64] x) => (int64[1, K] y) { r = Relu(x) y = NonZero(r) }", {}),
        ("(float[P, 4] p, float[2, 4] x) => (float[Q, 4] y) { y = Concat<axis = 0>(p, x) }", {"p": (0, 4)}),
        ("(float s, bool[3] m) => (float[3] y) { n = Neg(s) y = Where(m, s, n) }", {}),
        (
            f"(int64[B, T] i) => (float[B, T, {WIDTH}] y) {{ y = Gather(w, i) }}",
            {"i": {"shape": (2, 5), "range": (0, WIDTH)}},
        ),
    ],
)
def test_a_file_is_right_in_later_calls_and_on_other_values(saved, text, inputs):
    measure = Measure(seconds=0.001, processes=1, min_slices=1, warmup_seconds=0)
    comparison = harness.comparison(
        saved(text, inputs), [{"backend": "openvino"}], check="strict", measure=measure
    )
    (record,) = harness.engine().run(comparison, calibrate=False)
    assert (record.status, record.check.against) == ("ok", "reference"), record.reason


@pytest.mark.parametrize(
    ("written", "chosen", "noted"),
    [
        (definition("fc", FC), {}, True),
        (definition("fc", FC), {"weights": "constant"}, False),
        (definition("matmul", dict.fromkeys("xy", (2, 4, 4))), {}, False),
    ],
)
def test_it_says_where_it_could_have_packed_the_weights(written, chosen, noted):
    outcome = check(written, "openvino", **chosen)
    assert (outcome.status, "weights" in outcome.inspection.caveats) == ("ok", noted)


@pytest.mark.parametrize("weights", ["inputs", "constant"])
def test_it_says_where_a_fused_layer_became_a_loop(weights):
    outcome = check(layer("lstm"), "openvino", weights=weights)
    assert (outcome.status, outcome.settings["rnn_impl"]) == ("ok", "fused")
    assert any("loop" in note for note in outcome.inspection.notes) == (weights == "inputs")


def test_a_profile_has_its_kernels_in_our_scopes():
    mlp = definition("mlp", kind="model", input_size=512, hidden_size=512, layers=1, classes=512)
    profile, _ = profiled(mlp, "openvino", batch_size=16)
    assert "FullyConnected" in profile.operators
    assert set(profile.scopes) >= {"layer0", "head"}


def quantized(payload):
    """Each model's cosine to the original on other values than the samples, or why it was refused."""
    from mlbench_openvino import graphs, quantization

    def rows():
        return {"x": RANDOM.standard_normal((16, WIDTH)).astype(np.float32)}

    def output(path):
        program = runtime.program(path, lambda: {"x": runtime.put(x, "float32")}, lambda all: all[0].data)
        return np.array(program.evidence(program.call(*program.args))).ravel()

    found, x = {}, rows()["x"]
    for name, (kind, path) in payload["models"].items():
        runtime = backend.start(Job("onnx_file", replace(SETTINGS, quantize=kind), ""))
        model, folder = OnnxFile(path, {"x": "float32"}, {}, "float32", False, False), Path(f"{path}.{kind}")
        folder.mkdir()
        try:
            made = quantization.quantize(runtime, model, [rows() for _ in range(8)], str(folder))
        except Unsupported as refusal:
            found[name] = str(refusal)
            continue
        cosine = np.corrcoef(output(path), output(str(folder / made.name)))[0, 1]
        types = {kernel["runtimePrecision"] for kernel in graphs.kernels(runtime.compiled)}
        found[name] = {**asdict(made), "cosine": float(cosine), "types": sorted(types)}
    return found


def test_quantisation(saved):
    texts = {
        "dense": DENSE,
        "attention": ATTENTION,
        "lone": f"{ROWS} {{ y = MatMul(x, w) }}",
        "weightless": f"{ROWS} {{ y = Relu(x) }}",
    }
    models = {}
    for name, text in texts.items():
        written = Path(saved(text).name)
        path = str(written.rename(written.with_stem(name)))
        models |= {f"{name} {kind}": (kind, path) for kind in ("int8", "int4")}
    found = beside(quantized, models=models)
    for name in ("dense int8", "dense int4", "lone int8", "lone int4"):
        assert 0.97 < found[name]["cosine"] < 1 - 1e-6
        assert found[name]["calibrated"] == name.endswith("int8")
        assert not {"bf16", "f16"} & {*found[name]["types"]}
    assert {"i8", "u8"} & {*found["dense int8"]["types"]}
    assert "100% of the weights in int4" in found["lone int4"]["method"]
    assert "transformer" in found["attention int8"]["method"]
    assert "transformer" not in found["dense int8"]["method"]
    assert all("use quantize=none" in found[f"weightless {kind}"] for kind in ("int8", "int4"))


# Every Python process of the run records and blocks its attempts to reach another host.
GUARD = """
import os, sys

def hook(event, args):
    if event in ("socket.connect", "socket.sendto"):
        outside = isinstance(args[1], tuple) and args[1][0] != "127.0.0.1"
    else:
        outside = event in ("urllib.Request", "socket.gethostbyname") or (
            event == "socket.getaddrinfo" and args[0] != "127.0.0.1"
        )
    if outside:
        with open(os.path.join(os.path.dirname(__file__), "attempts"), "a") as file:
            print(event, file=file)
        raise OSError("blocked")

sys.addaudithook(hook)
"""


@pytest.fixture
def guarded(tmp_path):
    """Runs Python for a user who has agreed to telemetry. Gives the traces of any."""
    home, guard = tmp_path / "home", tmp_path / "guard"
    for folder in home / "intel", guard:
        folder.mkdir(parents=True)
    consent = home / "intel/openvino_telemetry"
    consent.write_text("1")
    (guard / "sitecustomize.py").write_text(GUARD)
    # Nothing that turns it off, such as CI=true, is inherited.
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(guard)}
    variables["MLBENCH_LOCKS"] = os.environ["MLBENCH_LOCKS"]

    def run(*words):
        done = subprocess.run(
            [sys.executable, *words], env=variables, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return {file.name for file in (*consent.parent.iterdir(), *guard.glob("attempts"))} - {consent.name}

    return run


def test_the_guard_records_and_blocks(guarded):
    attempt = "import socket\ntry: socket.gethostbyname('localhost')\nexcept OSError: pass\nelse: exit(1)"
    assert guarded("-c", attempt) == {"attempts"}


def test_the_preload_alone_turns_telemetry_off_and_starts_no_thread_before_the_fork(guarded):
    # The variable is unknown to older releases of the telemetry package, so it is left out here.
    modules = ", ".join(backend.preload(Job("graph", SETTINGS, "")))
    count = "len(os.listdir('/proc/self/task'))"
    checks = f"assert n == {count} and 'openvino_telemetry.main' not in sys.modules"
    assert not guarded("-c", f"import os, sys, numpy; n = {count}; import {modules}; {checks}")


@pytest.mark.slow
def test_a_sweep_that_quantises_sends_nothing(guarded, saved, tmp_path):
    experiment = tmp_path / "conf/experiment/mine.yaml"
    experiment.parent.mkdir(parents=True)
    experiment.write_text(f"# @package _global_\nbenchmarks: {{dense: {{file: {saved(DENSE).name}}}}}")
    words = ("backend=openvino", "quantize=none,int8", "batch_size=16", "measure=quick", "out=out")
    assert not guarded("-m", "mlbench", "+experiment=mine", *words)
    (records,) = (tmp_path / "out").glob("*.jsonl")
    assert records.read_text().replace(" ", "").count('"status":"ok"') == 2
