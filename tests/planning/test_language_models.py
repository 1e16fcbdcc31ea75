import pytest

from mlbench.planning import support

CHAT = """
benchmarks:
  chat: {llm: some/model}
  relu: {op: relu, inputs: {x: [4]}}
"""
ONE = "backend=torch"


def test_a_language_model_has_both_phases_and_other_benchmarks_have_none(project):
    project.write(CHAT)
    both = project.comparisons(ONE)
    assert [each.axes for each in both] == [{"phase": "prefill"}, {"phase": "decode"}, {}]
    assert project.ids(ONE, "phase=decode") == project.ids(ONE)[1:]
    assert sorted(project.ids(ONE, "phase=decode,prefill")) == sorted(project.ids(ONE))


def test_a_phase_can_be_excluded(project):
    project.write(CHAT + "matrix:\n  exclude: [{phase: prefill, backend: ctranslate2}]")
    found = project.comparisons("backend=torch,ct2", "only=chat")
    assert [[case.settings.backend for case in each.cases] for each in found] == [
        ["torch"],
        ["torch", "ctranslate2"],
    ]


def test_a_users_own_phase_still_works_and_cannot_be_mixed_up_with_the_setting(project):
    own = "matrix: {phase: [2, 3]}\nbenchmarks:\n  relu: {op: relu, inputs: {x: [phase]}}\n"
    project.write(own)
    assert project.shapes(ONE) == [(2,), (3,)]
    project.write(own + "  chat: {llm: some/model}")
    assert "another name" in project.error(ONE)


@pytest.mark.parametrize("prefix", ["", "args."])
def test_lengths_and_the_batch_can_be_swept(project, prefix):
    swept = [f"{prefix}prompt_tokens=16,64", f"{prefix}new_tokens=4,8", "batch_size=1,2", "phase=decode"]
    cases = project.cases("+experiment=llm_small", ONE, *swept)
    assert len({(*each.definition.args.values(), each.settings.batch_size) for each in cases}) == 8


def test_an_argument_that_is_typed_as_a_setting_gets_its_spelling(project):
    project.write(CHAT)
    assert "Write args.new_tokens=" in project.error(ONE, "new_tokens=4,8")


def test_one_benchmark_has_one_id_however_it_is_spelt(project):
    def ids(keys):
        project.write(f"benchmarks:\n  chat: {{llm: some/model, {keys}}}")
        return project.ids(ONE)

    assert ids("") == ids("args: {prompt_tokens: 128, new_tokens: 32}")
    assert ids("prompt: Hello") == ids("args: {prompt: Hello}") != ids("prompt: Bye")


def test_all_backends_are_those_that_run_language_models(project):
    project.write(CHAT)
    chat, _, relu = ([case.settings.backend for case in each.cases] for each in project.comparisons())
    assert chat == ["torch", "onnxruntime", "openvino", "ctranslate2"] and "ctranslate2" not in relu
    (case,) = project.cases("backend=jax", "phase=decode", "only=chat")
    assert support.refusal(case.definition, case.settings).endswith(", ".join(chat))


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("args: {new_tokens: 0}", "args.new_tokens: expected a positive whole number"),
        ("args: {prompt_tokens: 1.5}", "args.prompt_tokens: expected a positive whole number"),
        ("args: {prompt_token: 4}", "prompt_tokens"),
        ("prompt: 7", "prompt: expected some text"),
        ("items: 4", "counts its own tokens"),
        ("inputs: {x: [4]}", "makes its own"),
        ("variants: {a: {}, b: {args: {new_tokens: 4}}}", "must compute the same"),
        ("variants: {a: {}, b: {hub: some/model}}", "must all be `llm`"),
    ],
)
def test_a_mistake_is_named(project, keys, problem):
    project.write(f"benchmarks:\n  chat: {{llm: some/model, {keys}}}")
    assert problem in project.error(ONE)
