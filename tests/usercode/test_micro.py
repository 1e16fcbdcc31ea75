from pathlib import Path

import pytest

from mlbench.config.sweep import plan
from mlbench.errors import Invalid
from tests.harness import check, check_together, definition

FILE = Path(__file__).parent / "theirs" / "functions.py"


def micro(name, **args):
    return definition(dict.fromkeys(("numpy", "jax"), f"{FILE}:{name}"), kind="micro", **args)


@pytest.mark.parametrize(("other", "status"), [(1, "ok"), (2, "mismatch")])
def test_values_are_held_against_each_other(other, status):
    values = {"numpy": 1, "jax": other}
    entries = {name: {"call": f"{FILE}:constant", "args": {"value": value}} for name, value in values.items()}
    outcomes = check_together(definition(entries, kind="micro"), [{"backend": name} for name in values])
    assert [(o.status, o.verdict.against) for o in outcomes] == [(status, "peers")] * 2


def test_nothing_is_claimed_about_a_callable_that_says_nothing():
    outcome = check(micro("silent"), "jax")
    assert (outcome.status, outcome.verdict.against, outcome.settings["compile"]) == ("ok", "none", None)


def test_a_setting_reaches_the_set_up_function_or_is_unsupported():
    told = check(micro("told"), "numpy", dtype="float16").evidence["out.0"]
    assert (told.dtype.name, told.tolist()) == ("float16", [len("cpu")])
    for settings in ({"dtype": "float16"}, {"compile": "eager"}, {"mode": "grad"}, {"cache": "cold"}):
        assert check(micro("silent"), "jax", **settings).status == "unsupported"


def test_a_setting_is_no_argument():
    with pytest.raises(Invalid, match="is a setting"):
        check(micro("told", dtype="float16"), "numpy")


def test_every_shipped_call_runs_and_agrees_with_the_other_backends():
    """Each at its smallest shape. torch.compile is left out, since its first use takes many seconds."""
    for comparison in plan(["+experiment=eager_overhead"]).plan.comparisons:
        if comparison.benchmark in ("matmul_100x784", "create_int32"):
            continue
        for variant in dict.fromkeys(case.settings.variant for case in comparison.cases):
            cases = [case for case in comparison.cases if case.settings.variant == variant]
            compiled = "compiled" in str(variant)
            backends = [c.settings.backend for c in cases if not (compiled and c.settings.backend == "torch")]
            written = cases[0].definition
            # These leave the framework in another state.
            fresh = (
                bool({"taped", "asynchronous"} & written.args.keys()) or "variable" in comparison.benchmark
            )
            outcomes = check_together(written, [{"backend": name} for name in backends], fresh)
            for name, outcome in zip(backends, outcomes, strict=True):
                assert outcome.status == "ok", (comparison.benchmark, variant, name, outcome.reason)
                dispatches = comparison.benchmark == "dispatch" and name != "numpy"
                assert (outcome.settings["compile"] in ("graph", "jit")) == (compiled or dispatches)
                assert outcome.verdict.against == "peers" or not outcome.evidence or len(backends) == 1
