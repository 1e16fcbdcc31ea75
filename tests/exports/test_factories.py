"""The user's own module on the runtimes that take ONNX files."""

from pathlib import Path

import numpy as np
import pytest

from mlbench.core import builds
from mlbench.engine import artifacts
from mlbench.planning.support import refusal
from mlbench.worker import Settings
from tests import harness
from tests.exports.common import INT8, MODELS, OPENVINO, ORT, TORCH, alter_one_weight, factory
from tests.harness import check, check_together, definition, records


def test_from_the_command_line_with_inputs_from_a_file(user):
    random = np.random.default_rng(0)
    np.savez(user.folder / "batch.npz", ids=random.integers(0, 100, (8, 16)))
    user.write("models.py", MODELS.read_text())
    user.write(
        "conf/experiment/mine.yaml",
        """
        benchmarks:
          mine:
            factory: {torch: "models.py:Ranker"}
            keep_weights: true
            keywords: true
            inputs:
              tokens: {file: batch.npz, key: ids}
              scales: {value: [0.667, 1.0, 0.8], dtype: float32}
            outputs: [logits]
            items: {tokens: 128}
            flops: 1e6
            quality: {cosine: 0.99}
        """,
    )
    sweep = ("+experiment=mine", "backend=torch,onnxruntime", "quantize=none,int8", "measure=quick")
    source, refused, exact, lossy = user.sweeps(*sweep, "keep_exports=true")
    assert [each["status"] for each in (source, refused, exact, lossy)] == ["ok", "unsupported", "ok", "ok"]
    for each in (source, exact, lossy):
        assert (each["check"]["against"], each["check"]["group"]) == ("source", "0")
        assert each["items_per_second"] * each["seconds"]["median"] == pytest.approx(128, rel=0.9)
        assert (each["items_unit"], each["flops"]) == ("tokens", 10**6)
    assert exact["check"]["error"] < 1e-5 and exact["quality"] is None and lossy["ratio"]["checked"]
    assert 0.99 < lossy["quality"]["cosine"] < 1 and lossy["quality"]["budget"] == {"cosine": 0.99}
    assert "tokens/s" in user.printed and "lossy cos" in user.printed
    for artifact in (exact["artifact"], lossy["artifact"]):
        assert (user.folder / "out" / artifact["path"]).stat().st_size == artifact["bytes"]
        assert artifact["load_seconds"] > 0
    assert lossy["artifact"]["bytes"] < exact["artifact"]["bytes"] / 2

    for name in ("batch.npz", "models.py"):
        (user.folder / name).unlink()
    user.types("replay", "out", "out=again")
    again = user.records("again")
    assert [each["status"] for each in again] == ["ok", "unsupported", "ok", "ok"]
    assert again[2]["checksums"] == exact["checksums"]
    assert again[2]["artifact"]["build_seconds"] == exact["artifact"]["build_seconds"]


def test_an_export_that_cannot_be_kept_still_has_its_time(tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "EXPORTS", str(tmp_path / "in the way"))
    (tmp_path / "in the way").touch()
    (record,) = records(factory("Dense"), [ORT], keep_exports=True)
    cached = Path(record.artifact.path)
    assert record.status == "ok" and cached.stat().st_size == record.artifact.bytes
    assert str(cached) in record.notes["not_kept"]


def test_backend_all_means_those_that_are_listed(user):
    user.write(
        "conf/experiment/m.yaml",
        f'benchmarks: {{m: {{factory: {{torch: "{MODELS}:Dense"}}, inputs: {{x: [1, 8]}}}}}}',
    )
    assert "onnxruntime" not in user.types("plan", "+experiment=m")
    assert "torch jit" in " ".join(
        user.types("plan", "+experiment=m", "backend=torch,inductor").split()
    ).replace("compile=", "")


def test_a_wrong_export_names_the_first_output_that_differs():
    source, *exports = check_together(factory("OtherWhenExported"), [TORCH, ORT, OPENVINO])
    assert (source.status, source.verdict.against) == ("ok", "source")
    for export in exports:
        assert export.status == "mismatch"
        assert export.reason.startswith("the output second at [") and "the source model has" in export.reason


def test_an_export_with_one_weight_altered_is_a_mismatch_and_is_built_anew():
    written = factory("wider", keep_weights=True)
    (first,) = records(written, [ORT])
    alter_one_weight(first.artifact.path, first.artifact.path)
    source, altered = records(written, [TORCH, ORT])
    assert (source.status, altered.status) == ("ok", "mismatch")
    assert "the source model has" in altered.reason and "has been removed" in altered.reason
    assert [each.status for each in records(written, [ORT])] == ["ok"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("Eigenvalues", "no ONNX form of the operator aten._linalg_eigh"), ("Branching", "x.sum() > 0")],
)
def test_an_export_that_fails_says_where_and_costs_only_its_own_cases(name, words):
    source, export = check_together(factory(name), [TORCH, ORT])
    assert (source.status, export.status) == ("ok", "error")
    assert words in export.reason and "\x1b" not in export.reason


def test_the_tolerance_fits_how_much_the_model_amplifies_rounding():
    outcome = check(factory("Sensitive", {"x": (16, 64)}, keep_weights=True), "openvino")
    assert outcome.status == "ok"
    assert 1e-4 < outcome.verdict.error < outcome.verdict.tolerance < 1e-2


def test_the_cache_follows_what_the_code_reads(tmp_path):
    written, paths = factory("Configured", args={"path": str(tmp_path / "t")}), []
    for temperature in ("1", "2", "1"):
        (tmp_path / "t").write_text(temperature)
        outcome = check(written, "onnxruntime")
        assert outcome.status == "ok"
        paths.append(outcome.job.spec.path)
    assert paths[0] == paths[2] != paths[1]


def test_a_random_model_is_timed_but_not_called_checked():
    outcomes = check_together(factory("Noisy"), [TORCH, ORT])
    assert [(each.status, each.verdict.against) for each in outcomes] == [("ok", "none")] * 2


def test_variants_with_the_same_weights_must_agree_and_others_are_not_compared():
    variants = {"a": factory("Dense"), "twice": factory("Doubled"), "other": factory("wider")}
    found = {record.contender["variant"]: record for record in records(variants, [ORT])}
    assert [each.status for each in found.values()] == ["ok", "mismatch", "ok"]
    assert found["other"].check.against == "source" and not found["other"].ratio.checked


def test_random_weights_are_not_passed_off_as_the_users():
    (record,) = records(factory("Dense"), [ORT | INT8])
    assert record.status == "ok" and "keep_weights" in record.notes["seeded_weights"]


def test_an_export_in_eval_holds_the_loss():
    written = factory("Masked", {"x": (4, 8), "target": (4, 8)}, loss=f"{MODELS}:error")
    outcomes = check_together(written, [TORCH | {"mode": "eval"}, OPENVINO])
    assert [(each.status, each.evidence["out.0"].shape) for each in outcomes] == [("ok", ())] * 2


def test_an_input_that_the_export_does_not_use_is_harmless():
    written = factory("Masked", {"x": (4, 8), "target": (4, 8)}, loss=f"{MODELS}:error")
    assert [each.status for each in check_together(written, [ORT, OPENVINO])] == ["ok", "ok"]


def test_a_cache_that_cannot_be_written_costs_only_the_exports(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MLBENCH_CACHE", str(tmp_path / "file"))
    source, export = check_together(factory("Dense"), [TORCH, ORT])
    assert (source.status, export.status) == ("ok", "error")
    assert str(builds.cache_folder()) in export.reason and "MLBENCH_CACHE" in export.reason


def test_only_torch_and_keras_models_are_exported():
    (case,) = harness.comparison(factory("Dense", backend="paddle"), [ORT]).cases
    assert "use `file`" in refusal(case.definition, Settings("onnxruntime", compile="graph"))
    plain = definition({"jax": "tests.settings.examples:plain_model"}, {"x": (2, 2)}, "factory")
    assert check(plain, "onnxruntime").status == "unsupported"


def test_a_keras_model_runs_everywhere_against_one_source(keras_models):
    written = definition(str(keras_models / "dense.keras"), kind="file")
    outcomes = check_together(written, [{"backend": "tf"}, {"backend": "jax"}, TORCH, ORT, OPENVINO])
    assert {(each.status, each.verdict.against, each.verdict.group) for each in outcomes} == {
        ("ok", "source", "0")
    }


def test_a_keras_factory_needs_no_entry_for_torch():
    outcomes = check_together(factory("keras_model", backend="jax"), [{"backend": "jax"}, ORT])
    assert {(each.status, each.verdict.against, each.verdict.group) for each in outcomes} == {
        ("ok", "source", "0")
    }
