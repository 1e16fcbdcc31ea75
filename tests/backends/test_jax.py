import os
import sys
from pathlib import Path

import numpy as np
import pytest

from mlbench.worker.outcomes import OutOfMemory, Unsupported
from mlbench.worker.process.session import prepare
from mlbench.worker.program import leaves
from tests.backends.inside import SHAPE, copies, inside, program, single, start, views
from tests.harness import check, definition

MATMUL = definition("matmul", {"x": (2, 3), "y": (3, 2)})
CONV = definition("conv2d", {"x": (2, 4, 6, 5), "w": (3, 4, 2, 3)}, padding="same")


@pytest.mark.parametrize(("threads", "compile"), [(1, "eager"), (None, "jit")])
def test_settings_are_read_back(threads, compile):
    outcome = check(MATMUL, "jax", threads=threads, compile=compile)
    assert outcome.status == "ok", outcome.reason
    threads = threads or len(os.sched_getaffinity(0))
    wanted = {"threads": threads, "device": "cpu", "tf32": False, "compile": compile}
    assert wanted.items() <= outcome.settings.items()


@pytest.mark.parametrize(
    ("settings", "status", "word"),
    [
        ({"device": "cuda:99"}, "unavailable", "CUDA"),
        ({"tf32": True}, "unsupported", "TF32"),
        ({"compile": "graph"}, "unsupported", "compile=jit or eager"),
        ({"onednn": True}, "unsupported", "onednn"),
    ],
)
def test_what_cannot_be_applied_is_refused(settings, status, word):
    outcome = check(MATMUL, "jax", **settings)
    assert outcome.status == status
    assert word in outcome.reason


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_attention_in_other_dtypes(dtype):
    # On a GPU, cuDNN takes this depth, but not the gradient of this length.
    attention = definition("attention", dict.fromkeys("qkv", (2, 3, 5, 8)), causal=True)
    outcome = check(attention, "jax", dtype=dtype, mode="grad")
    assert outcome.status == "ok", outcome.reason


@pytest.mark.parametrize(("asked", "used"), [("native", "nhwc"), ("nchw", "nchw")])
def test_layouts_compute_the_same(asked, used):
    outcome = check(CONV, "jax", layout=asked, mode="grad")
    assert (outcome.status, outcome.settings["layout"]) == ("ok", used)


@inside("jax")
def test_the_table_has_every_operator():
    from mlbench.graphs.operators import OPERATORS

    assert set(start("jax").operators) == set(OPERATORS)


@inside("jax")
def test_wide_integers_are_not_narrowed():
    runtime = start("jax")
    assert runtime.get(runtime.put(np.array([2**40]), "int64")) == [2**40]


@inside("jax")
def test_an_input_does_not_borrow_numpys_memory():
    spare = np.zeros(1024 + 16, np.float32)
    aligned = spare[-spare.ctypes.data % 64 // 4 :][:1024]
    assert start("jax").put(aligned, "float32").unsafe_buffer_pointer() != aligned.ctypes.data


@pytest.mark.parametrize("compile", ["eager", "jit"])
@inside("jax")
def test_results_are_new_memory_and_views_are_refused(compile):
    made = program("jax", copies(), compile=compile)
    tensors = [*made.args, *leaves(made.call(*made.args))]
    assert len({tensor.unsafe_buffer_pointer() for tensor in tensors}) == len(tensors)
    with pytest.raises(Unsupported, match="view=false"):
        program("jax", views(), compile=compile, view=True)


@pytest.mark.parametrize("compile", ["eager", "jit"])
@inside("jax")
def test_a_gradient_is_not_its_cotangent(compile):
    made = program("jax", single("elementwise_add", {}, [SHAPE] * 2, [SHAPE]), compile=compile, mode="grad")
    tensors = [*made.args, *leaves(made.call(*made.args))]
    assert len({tensor.unsafe_buffer_pointer() for tensor in tensors}) == len(tensors)


@pytest.mark.parametrize("compile", ["eager", "jit"])
@inside("jax")
def test_dropout_draws_a_mask_for_each_call_and_shares_it_with_the_gradient(compile):
    made = program("jax", single("dropout", {"rate": 0.5}, [(256,)], [(256,)]), compile=compile, mode="grad")
    (first, (gradient,)), (second, _) = made.call(*made.args), made.call(*made.args)
    assert np.array_equal(first == 0, gradient == 0)
    assert not np.array_equal(first == 0, second == 0)


@inside("jax")
def test_a_random_step_donates_its_state_and_draws_anew():
    import jax

    runtime = start("jax", compile="jit")
    runtime.keys.start()
    step = runtime.keys.jit(lambda state: state + jax.random.bits(runtime.keys.next()), donate_first=True)
    states = [runtime.put(np.zeros(()), "uint32") for _ in range(2)]
    assert step(states[0]) != step(states[1])
    assert all(state.is_deleted() for state in states)


@inside("jax")
def test_waiting_for_the_last_call_waits_for_the_earlier_ones():
    import jax.numpy as jnp

    runtime = start("jax")
    square = runtime.forward(lambda x: x @ x)
    large, small = jnp.ones((768, 768)), jnp.ones((2, 2))
    runtime.wait([square(large), square(small)])
    pending = 0
    for _ in range(5):
        earlier = [square(large), square(large)]
        pending += not earlier[-1].is_ready()
        # Were calls to overlap, this one would overtake the others.
        runtime.wait(square(small))
        assert all(result.is_ready() for result in earlier)
    assert pending, "nothing ran asynchronously, so nothing was shown"


@inside("jax")
def test_gradients_of_a_function_with_nested_results():
    runtime = start("jax")
    x, index, one = (runtime.put(np.array(v), t) for v, t in ((3, "float32"), (2, "int32"), (1, "float32")))
    step = runtime.backward(lambda i, x: {"b": [i, x * x], "a": x * i}, (index, x), [1], [0, 2])
    outputs, gradients = step(index, x, one, one)
    assert [float(leaf) for leaf in leaves(outputs)] == [6, 2, 9]
    assert [float(leaf) for leaf in gradients] == [8]


@inside("jax")
def test_the_first_call_imports_nothing_and_fills_the_cache():
    runtime = start("jax", single("relu", {}, [SHAPE], [SHAPE]))
    imported = set(sys.modules)
    made = prepare(runtime)
    runtime.wait(made.call(*made.args))
    assert not [name for name in set(sys.modules) - imported if name.startswith("jax")]
    assert list(Path(runtime.job.folder, "jax").iterdir())


@inside("jax")
def test_only_known_errors_are_explained():
    import jax.numpy as jnp

    runtime = start("jax")
    with pytest.raises(Exception, match="memory") as caught:
        runtime.wait(jnp.zeros((2**30, 2**20)))
    assert isinstance(runtime.explain(caught.value), OutOfMemory)
    with pytest.raises(TypeError) as caught:
        jnp.ones((2, 3)) @ jnp.ones((2, 3))
    assert runtime.explain(caught.value) is None
