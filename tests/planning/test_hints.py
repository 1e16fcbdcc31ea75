"""A mistake gets a hint that helps, or none."""

import pytest

from mlbench.core import catalog
from mlbench.errors import unknown

RELU = "benchmarks: {relu: {op: relu, inputs: {x: [4]}}}\n"


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        *(("thraeds", "threads"), ("num_threads", "threads"), ("DTYPE", "dtype"), ("tga", "tag")),
        *(("lr", "learning_rate"), ("bs", "batch_size"), ("batch", "batch_size"), ("quant", "quantize")),
        ("warmup", "measure.warmup_seconds"),
        *((word, None) for word in ("name", "epochs", "foo", "x", "momentum", "dropout", "size_of", "logs")),
    ],
)
def test_only_a_close_name_is_suggested(word, meant):
    hint = f" Did you mean {meant!r}?" if meant else ""
    assert unknown("setting", word, catalog.TYPES) == f"unknown setting {word!r}.{hint}"


def test_a_few_names_are_listed_where_none_is_close():
    assert unknown("mode", "fast", ["infer", "train"]).endswith("Choose from: infer, train.")


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("lr=0.1", "Did you mean 'learning_rate'?"),
        ("precision=fp16", "Did you mean 'dtype'?"),
        ("epochs=3", "'epochs'. Add --cfg"),
        ("compile=fast", "Choose from: auto, eager, graph, jit."),
    ],
)
def test_an_unknown_override(project, override, expected):
    project.write(RELU)
    assert expected in project.error(override)


@pytest.mark.parametrize(
    ("override", "instead"),
    [
        ("compile=max-autotune", "compile=jit compile_options.mode=max-autotune"),
        ("compile=true", "compile=jit"),
        ("dtype=int8", "quantize=int8"),
        ("backend=cuda", "device=cuda"),
        ("device=jax", "backend=jax"),
        ("mode=jit", "compile=jit"),
    ],
)
def test_a_value_of_another_setting_is_pointed_there(project, override, instead):
    project.write(RELU)
    assert f"Write {instead} instead" in project.error(override)
    assert project.cases(*instead.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name: mine", "takes its name from its file"),
        ("inputs: {x: [4]}", "belongs to a benchmark"),
        ("lr: 0.1", "Did you mean 'learning_rate'?"),
        ("defaults: [backend: torch]", "write `backend: torch` at the top"),
        ("defaults: [/backend: torch]", "write `backend: torch` at the top"),
        ("defaults: [override measure: quick]", "write `measure: quick` at the top"),
        ("defaults: [hydra/launcher: joblib]", "Write `override /hydra/launcher: joblib`"),
        ("defaults: [sizes: small]", "Write `/sizes: small`"),
    ],
)
def test_a_key_in_the_wrong_place(project, text, expected):
    project.write(f"{text}\n{RELU}")
    project.write("size: 1", "sizes/small.yaml")
    message = project.error()
    assert expected in message and "mine.yaml, line 1" in message
