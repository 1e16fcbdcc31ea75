"""Tiny language models on the real runtimes."""

import json
import shutil

import numpy as np
import pytest

from mlbench.core import builds
from mlbench.core.plan import Budget
from mlbench.kinds.llm.kind import MOST_KL
from tests import harness
from tests.harness import check, check_together, definition, records
from tests.llm.common import RUNTIMES, llm, on
from tests.llm.faults import injected
from tests.llm.save_models import CONTEXT, VOCABULARY


def statuses(found):
    return [(each.status, each.reason) for each in found]


@pytest.mark.parametrize("phase", ["prefill", "decode"])
def test_every_runtime_gives_the_sources_logits_up_to_the_end_of_the_context(language_models, phase):
    written = llm(language_models / "llama", CONTEXT - 6, 6)
    found = records(written, on(*RUNTIMES, phase=phase, batch_size=3))
    assert statuses(found) == [("ok", None)] * 4
    for record in found:
        assert (record.check.against, record.check.tolerance) == ("source", 1e-4)
        assert record.quality.top1 == 1 and record.quality.kl < 1e-9 and not record.quality.budget
        assert record.checksums == found[0].checksums
        seconds = record.metrics["ttft_seconds" if phase == "prefill" else "tpot_seconds"]
        tokens = 3 * (CONTEXT - 6) if phase == "prefill" else 3
        assert (record.items_per_second, record.items_unit) == (pytest.approx(tokens / seconds), "tokens")
        assert record.artifact.load_seconds > 0
        assert record.is_baseline or record.ratio.checked


def test_each_runtime_counts_the_bytes_that_a_step_reads(language_models):
    layer = 2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 96 + 2 * 64
    weights = 2 * layer + 64 + VOCABULARY * 64
    # Keys and values of 2 layers and 2 heads of 16, for 12 + 2.5 positions.
    cache = 2 * 2 * 2 * 16 * 14.5
    for each in check_together(llm(language_models / "llama"), on(*RUNTIMES, phase="decode")):
        assert each.inspection.metrics["bytes_per_step"] == pytest.approx(4 * (weights + cache), rel=0.005)
        assert each.first.batches_per_call == 6
        assert each.evidence["out.0"].shape == (1, 33, VOCABULARY)


def test_an_architecture_that_a_runtime_lacks_is_unsupported_there_alone(language_models):
    found = check_together(llm(language_models / "gpt2", 1, 1), on(*RUNTIMES, phase="decode"))
    assert [each.status for each in found] == ["ok", "unsupported", "ok", "ok"], statuses(found)
    assert "builder lacks this GPT2LMHeadModel" in found[1].reason


def test_a_model_without_a_tokenizer_runs_on_random_ids_and_says_so(language_models):
    found = records(llm(language_models / "no_tokenizer"), on("onnxruntime", "ctranslate2", phase="decode"))
    assert statuses(found) == [("ok", None)] * 2
    assert all("random token ids" in record.notes["prompt"] for record in found)


def test_compiled_decoding_runs_into_a_sliding_window(language_models):
    contenders = on("torch", phase="decode", compile="jit", attention="eager")
    with injected("tests.settings.examples:without_inductor"):
        (record,) = records(llm(language_models / "sliding", new_tokens=16), contenders)
    assert (record.status, record.check.against, record.settings["attention"]) == ("ok", "source", "eager")


def test_quantised_models_are_held_to_the_divergence_of_their_level(language_models):
    contenders = [*on(*RUNTIMES[1:], quantize="int8", phase="decode"), *on(*RUNTIMES[1:], quantize="int4")]
    *found, refused = check_together(llm(language_models / "llama"), contenders)
    assert statuses(found) == [("ok", None)] * 5
    assert refused.status == "unsupported" and "no int4" in refused.reason
    kl = [each.verdict.quality["kl"] for each in found]
    assert min(kl) > 1e-6 and kl[0] < kl[3] and kl[1] < kl[4]
    assert [each.verdict.quality["budget"] for each in found[2:4]] == [
        {"kl": MOST_KL[k]} for k in ("int8", "int4")
    ]
    read = [each.inspection.metrics["bytes_per_step"] for each in found]
    assert read[3] < read[0] < 160_000 and read[4] < read[1] < 160_000


def test_a_missed_budget_names_the_line_that_would_accept_it(language_models):
    written = llm(language_models / "llama").model_copy(update={"quality": Budget(kl=1e-7)})
    found = check(written, "ctranslate2", quantize="int8")
    assert found.status == "mismatch"
    limit = float(found.reason.partition("`quality: {kl: ")[2].partition("}")[0])
    accepting = written.model_copy(update={"quality": Budget(kl=limit)})
    assert check(accepting, "ctranslate2", quantize="int8").status == "ok"


@pytest.mark.parametrize(
    ("fault", "runtime", "phase"),
    [
        ("cache_lacks_a_position", "torch", "decode"),
        ("cache_lacks_a_position", "torch", "prefill"),
        ("positions_off_by_one", "openvino", "decode"),
        ("cache_is_not_emptied", "torch", "prefill"),
        ("cache_is_emptied_only_at_first", "torch", "prefill"),
        ("last_step_is_skipped", "torch", "decode"),
        ("only_the_first_row", "torch", "decode"),
    ],
)
def test_a_fault_is_a_mismatch(language_models, fault, runtime, phase):
    with injected(f"tests.llm.faults:{fault}"):
        (record,) = records(llm(language_models / "llama"), on(runtime, phase=phase, batch_size=2))
    assert record.status == "mismatch", record.reason


def test_a_wrong_rotary_base_is_a_mismatch(language_models):
    variants = {name: llm(language_models / name) for name in ("llama", "other_base")}
    found = check_together(variants, on("torch", "ctranslate2", phase="decode"))
    assert [each.status for each in found] == ["ok", "mismatch"] * 2
    assert "the output logits" in found[1].reason and "the source model" in found[1].reason


def test_half_precision_is_held_to_a_divergence_which_an_offset_does_not_hide(language_models):
    variants = {name: llm(language_models / name) for name in ("offset", "offset_flattened")}
    honest, wrong = check_together(variants, on("torch", dtype="bfloat16"))
    assert (honest.status, honest.verdict.quality["budget"]) == ("ok", {"kl": MOST_KL["none"]})
    assert wrong.status == "mismatch" and "`quality: {kl: " in wrong.reason


def test_a_profile_of_decoding_is_per_step_or_there_is_none(language_models):
    found = records(llm(language_models / "llama"), on(*RUNTIMES, phase="decode"), profile=True)
    assert statuses(found) == [("ok", None)] * 4
    assert found[0].profile.operators and found[0].profile.steps % 6 == 0
    assert all(each.profile is None and "no profile" in each.notes["profile"] for each in found[1:])


def test_a_conversion_is_made_once_for_all_lengths_and_again_for_other_files(language_models, tmp_path):
    def converted(*lengths):
        found = check(llm(folder, *lengths), "ctranslate2")
        assert found.status == "ok", found.reason
        return found.job.spec.model.folder, len(list(builds.cache_folder().glob("*/model.bin")))

    folder = shutil.copytree(language_models / "llama", tmp_path / "copy")
    first = converted(12, 6)
    assert converted(5, 2) == first
    shutil.copy(language_models / "other_base" / "config.json", folder)
    assert converted(12, 6)[0] != first[0]


def test_rows_share_their_prompt_and_have_tokens_of_their_own(language_models):
    written = definition(str(language_models / "llama"), kind="llm", prompt="añb c")
    comparison, _ = harness.engine().fetched(harness.comparison(written, on("torch", batch_size=4)))
    inputs = comparison.cases[0].definition.inputs
    assert inputs["prompt"].shape == (4, len("añb c".encode()))
    assert len(set(map(tuple, inputs["tokens"].value))) == 4
    end = json.loads((language_models / "llama" / "config.json").read_text())["eos_token_id"]
    assert end in inputs["prompt"].value and end not in np.ravel(inputs["tokens"].value)


def test_a_prompt_beyond_the_context_is_refused_before_any_weight_is_read(language_models, tmp_path):
    folder = shutil.copytree(language_models / "llama", tmp_path / "copy")
    (folder / "model.safetensors").write_text("corrupt")
    long_text = definition(str(folder), kind="llm", prompt="x" * CONTEXT)
    for written in llm(folder, CONTEXT - 5, 6), llm(folder, 10**9), long_text:
        found = check(written, "onnxruntime")
        assert found.status == "unsupported" and f"context of {CONTEXT}" in found.reason
    found = check(llm(folder), "onnxruntime")
    assert found.status == "error" and "corrupt" in found.reason


@pytest.mark.parametrize(
    ("name", "args", "reason"),
    [
        ("bert", {}, "not a causal language model"),
        ("headless", {}, "such as lm_head.weight"),
        ("no_tokenizer", {"prompt": "Hello"}, "has no tokenizer"),
        ("llama", {"prompt": "Hello"}, "the prompt has 5 tokens, and prompt_tokens is 12"),
    ],
)
def test_what_cannot_be_a_benchmark_says_why(language_models, name, args, reason):
    found = check(llm(language_models / name, **args), "torch")
    assert found.status == "error" and reason in found.reason


def test_a_sweep_has_both_phases_and_replays_from_its_archive(language_models, user):
    shutil.copytree(language_models / "llama", user.folder / "model")
    user.write("conf/experiment/chat.yaml", "benchmarks:\n  chat: {llm: model, args: {prompt_tokens: 8}}")
    prefill, decode = user.sweeps("+experiment=chat", "backend=torch", "measure=quick")
    assert [each["axes"] for each in (prefill, decode)] == [{"phase": "prefill"}, {"phase": "decode"}]
    metrics = decode["metrics"]
    share = metrics["bytes_per_step"] / metrics["tpot_seconds"] / metrics["bandwidth"]
    assert metrics["bandwidth_share"] == pytest.approx(share) and list(prefill["metrics"]) == ["ttft_seconds"]
    assert "tokens/s" in user.printed and "B/s" in user.printed and "cos " not in user.printed
    shutil.rmtree(user.folder / "model")
    user.types("replay", "out", "out=again")
    again = user.records("again")
    assert [(r["id"], r["status"], r["checksums"]) for r in again] == [
        (r["id"], "ok", r["checksums"]) for r in (prefill, decode)
    ]
