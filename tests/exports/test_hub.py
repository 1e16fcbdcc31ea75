"""Hugging Face models: tiny ones in folders, and behind a hub of the tests' own."""

import hashlib
import http.server
import json
import shutil
import socket
import threading
from urllib.parse import unquote, urlparse

import numpy as np
import onnx
import pytest

from mlbench.errors import Invalid
from tests import harness
from tests.exports.common import INT8, OPENVINO, ORT, TORCH, alter_one_weight
from tests.harness import check, check_together, definition, records


def hub(folder, inputs=(), options=(), **args):
    return definition(str(folder), inputs, "hub", options, **args)


def test_one_model_on_every_runtime_in_float32_and_int8(hub_models):
    found = records(
        hub(hub_models / "bert", sequence=12), [TORCH, ORT, OPENVINO, ORT | INT8, OPENVINO | INT8]
    )
    assert {(each.status, each.check.against, each.check.group) for each in found} == {("ok", "source", "0")}
    assert [each.quality and 0.95 < each.quality.cosine < 0.999999 for each in found] == [None] * 3 + [
        True
    ] * 2
    assert {name: each.shape for name, each in found[1].inputs.items()} == dict.fromkeys(
        ("input_ids", "attention_mask", "token_type_ids"), (1, 12)
    )
    assert found[1].artifact.method.endswith("opset 23")
    assert found[0].artifact.bytes == (hub_models / "bert/model.safetensors").stat().st_size
    assert found[0].details["architecture"] == "BertModel" and "transformers" in found[0].versions


@pytest.mark.parametrize(
    ("name", "args", "inputs", "output"),
    [
        ("roberta", {}, {"input_ids": (2, 16), "attention_mask": (2, 16), "token_type_ids": (2, 16)}, (2, 5)),
        ("resnet", {"image_size": 20}, {"pixel_values": (2, 3, 20, 20)}, (2, 10)),
        ("vit", {}, {"pixel_values": (2, 1, 12, 12)}, (2, 10, 32)),
        ("wav2vec2", {"seconds": 0.05}, {"input_values": (2, 800)}, (2, 16, 32)),
        ("whisper", {}, {"input_features": (2, 4, 12)}, (2, 6, 8)),
    ],
)
def test_inputs_follow_from_the_config(name, args, inputs, output, hub_models):
    outcome = check(hub(hub_models / name, **args), "torch", batch_size=2)
    assert outcome.status == "ok", outcome.reason
    assert list(outcome.job.spec.inputs) == list(inputs) and outcome.evidence["out.0"].shape == output


def test_it_has_the_saved_weights_and_takes_given_inputs(hub_models, tmp_path):
    changed = shutil.copytree(hub_models / "bert", tmp_path / "bert")
    tokens = {"input_ids": {"shape": (1, 3), "dtype": "int64", "value": [[5, 6, 7]]}}
    first, other_seed = (check(hub(changed, tokens), "torch", seed=seed).evidence["out.0"] for seed in (0, 1))
    assert first.shape == (1, 3, 32) and np.array_equal(first, other_seed)


def test_a_head_that_the_files_lack_is_not_timed(hub_models, tmp_path):
    folder = shutil.copytree(hub_models / "bert", tmp_path / "bert")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"architectures": ["BertForMaskedLM"]}))
    (body,), (asked,) = (
        records(hub(folder, **args), [TORCH]) for args in ({}, {"architecture": "BertForMaskedLM"})
    )
    assert body.details["architecture"] == "BertModel" and "missing_weights" not in body.notes
    assert asked.details["architecture"] == "BertForMaskedLM" and "random" in asked.notes["missing_weights"]


def test_it_trains_on_its_own_loss(hub_models):
    labels = {"labels": {"shape": (2,), "dtype": "int64", "range": (0, 5)}}
    written = hub(hub_models / "roberta", labels, {"loss": "loss"})
    outcome = check(written, "torch", mode="train", optimizer="adamw")
    assert outcome.status == "ok", outcome.reason
    assert outcome.evidence["losses"][-1] < outcome.evidence["losses"][0]


def test_a_saved_export_competes_as_a_variant_and_fails_with_one_weight_altered(hub_models, tmp_path):
    original = hub(hub_models / "bert", sequence=12)
    exported = shutil.copy(check(original, "onnxruntime").job.spec.path, tmp_path / "saved.onnx")
    alter_one_weight(exported, tmp_path / "altered.onnx")
    files = {name: definition(str(tmp_path / f"{name}.onnx"), kind="file") for name in ("saved", "altered")}
    outcomes = check_together({**files, "original": original}, [ORT])
    assert [(each.status, each.verdict.against) for each in outcomes] == [
        (status, "source") for status in ("ok", "mismatch", "ok")
    ]


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("model.safetensors", b"\x08" + bytes(20), "corrupt"),
        ("config.json", b"{", "config.json of"),
        ("model.safetensors", None, "has no model.safetensors"),
    ],
)
def test_a_damaged_folder_gets_a_message(file, content, words, hub_models, tmp_path):
    folder = shutil.copytree(hub_models / "bert", tmp_path / "bert")
    (folder / file).write_bytes(content) if content else (folder / file).unlink()
    for outcome in check_together(hub(folder), [TORCH, ORT]):
        assert outcome.status == "error" and words in outcome.reason


@pytest.mark.parametrize(
    ("args", "words"), [({"sequence": 19}, "at most 18"), ({"image_size": 8}, "does not apply")]
)
def test_a_size_that_the_model_cannot_take_is_refused(args, words, hub_models):
    outcome = check(hub(hub_models / "bert", **args), "torch")
    assert outcome.status == "unsupported" and words in outcome.reason


@pytest.mark.parametrize(
    ("inputs", "args", "words"),
    [
        ({"attention_masks": {"shape": (1, 18), "dtype": "int64"}}, {}, "'attention_mask'"),
        ({"attention_mask": {"shape": (1, 5), "dtype": "int64"}}, {}, "input_ids [1, 18]"),
        ({}, {"architecture": "BertConfig"}, "no model class BertConfig"),
    ],
)
def test_what_the_model_would_ignore_is_an_error(inputs, args, words, hub_models):
    outcome = check(hub(hub_models / "bert", inputs, **args), "torch")
    assert outcome.status == "error" and words in outcome.reason


def test_a_variant_with_fewer_inputs_is_still_held_against_the_model(hub_models, tmp_path):
    text = "(int64[1, 12] input_ids) => (float[1, 12] y) { y = Cast <to = 1> (input_ids) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> m {text}'), tmp_path / "m.onnx"
    )
    variants = {
        "original": hub(hub_models / "bert", sequence=12),
        "other": definition(str(tmp_path / "m.onnx"), kind="file"),
    }
    assert [each.status for each in check_together(variants, [ORT])] == ["ok", "mismatch"]


@pytest.mark.parametrize(
    "written", [hub("a/b", sequence=0), hub("a/b", tokens=3), hub("a/b", options={"revision": 1234567})]
)
def test_bad_keys_are_refused_in_planning(written):
    with pytest.raises(Invalid):
        harness.comparison(written, [TORCH])


def test_a_repositorys_code_runs_only_when_asked(hub_models, tmp_path):
    folder, witness = shutil.copytree(hub_models / "bert", tmp_path / "own"), tmp_path / "it ran"
    (folder / "own.py").write_text(
        f"import transformers\nopen({str(witness)!r}, 'w').close()\n"
        "class OwnConfig(transformers.BertConfig):\n    model_type = 'own'\n"
        "class OwnModel(transformers.BertModel):\n    config_class = OwnConfig\n"
    )
    own = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "own", "architectures": ["OwnModel"], "auto_map": own}
    (folder / "config.json").write_text(json.dumps(config))
    refused = check(hub(folder), "torch")
    assert refused.status == "error" and "trust_remote_code: true" in refused.reason and not witness.exists()
    trusted = check(hub(folder, options={"trust_remote_code": True}), "torch")
    assert trusted.status == "ok" and witness.exists(), trusted.reason


class Hub(http.server.BaseHTTPRequestHandler):
    """As much of the hub's API as a download needs, for the one model `tests/tiny`."""

    def do_GET(self):
        path, commits = unquote(urlparse(self.path).path), self.server.commits
        self.server.requests.append((self.command, path))
        words, body, headers = path.split("/"), None, {}
        if path.startswith("/api/models/tests/tiny/revision/"):
            body = json.dumps(
                {"id": "tests/tiny", "sha": words[-1] if words[-1] in commits else [*commits][-1]}
            ).encode()
        elif path.startswith("/api/models/tests/tiny/tree/"):
            files = commits[words[6]].iterdir()
            body = json.dumps(
                [{"type": "file", "path": f.name, "size": f.stat().st_size, "oid": "0"} for f in files]
            ).encode()
        elif path.startswith("/tests/tiny/resolve/"):
            body = (commits[words[4]] / words[5]).read_bytes()
            headers = {"X-Repo-Commit": words[4], "ETag": hashlib.sha1(body).hexdigest()}
        self.send_response(404 if body is None else 200)
        for name, value in {**headers, "Content-Length": len(body or b"")}.items():
            self.send_header(name, value)
        self.end_headers()
        if body and self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(user):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as made:
        made.commits, made.requests = {}, []
        threading.Thread(target=made.serve_forever, daemon=True).start()
        user.variables |= {"HF_HUB_OFFLINE": "0", "HF_HOME": str(user.folder / "hf")}
        user.variables["HF_ENDPOINT"] = f"http://127.0.0.1:{made.server_port}"
        yield made
        made.shutdown()


def test_it_downloads_once_and_a_replay_keeps_the_revision(user, server, hub_models, tmp_path):
    first, second = "a" * 40, "b" * 40
    server.commits[first] = shutil.copytree(hub_models / "bert", tmp_path / "first")
    for unwanted in ("pytorch_model.bin", "modeling.py"):
        (tmp_path / "first" / unwanted).write_text("?")
    user.write("conf/experiment/m.yaml", "benchmarks: {typo: {hub: tests/tinny}, tiny: {hub: tests/tiny}}")
    user.types("plan", "+experiment=m")
    assert server.requests == []
    typo, tiny = user.sweeps("+experiment=m", "backend=torch", "measure=quick", status=1)
    assert typo["status"] == "error" and "no model tests/tinny" in typo["reason"]
    assert (tiny["status"], tiny["details"]["revision"]) == ("ok", first)

    server.commits[second] = hub_models / "roberta"
    user.types("replay", "out", "out=again", status=1)
    again = user.records("again")[1]
    assert (again["id"], again["details"]["revision"], again["checksums"]) == (
        tiny["id"],
        first,
        tiny["checksums"],
    )
    fetched = [
        path.rpartition("/")[2] for verb, path in server.requests if verb == "GET" and "resolve" in path
    ]
    assert sorted(fetched) == ["config.json", "model.safetensors"]


def test_an_unreachable_hub_costs_only_its_own_cases(user):
    user.write(
        "conf/experiment/m.yaml", "benchmarks: {far: {hub: tests/tiny}, near: {op: relu, inputs: {x: [4]}}}"
    )
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        user.variables |= {"HF_HUB_OFFLINE": "0", "HF_HOME": str(user.folder / "hf")}
        user.variables["HF_ENDPOINT"] = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        far, near = user.sweeps("+experiment=m", "backend=onnxruntime", "measure=quick", status=1)
    assert (far["status"], near["status"]) == ("unavailable", "ok") and "cannot be reached" in far["reason"]
