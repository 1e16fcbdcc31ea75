"""`reset`: stateful code is timed, the reset is not, and each check still tells wrong code from honest."""

import shutil
import textwrap
import time

import pytest

from mlbench.errors import Invalid
from mlbench.planning.workloads import make_workload
from mlbench.settings import Measure
from mlbench.worker import Program
from mlbench.worker.measuring import timing
from tests import harness
from tests.faults.running import alone, assert_clean, timed

CODE = """
import time

import numpy as np

def sort(x):
    x.sort()
    return x

def sorted_copy(x):
    return np.sort(x)

def add_one(x):
    x += 1
    return x

def plus_one(x):
    return x + 1

def donating(x):
    import jax

    return jax.jit(plus_one, donate_argnums=0)(x)

class Timestamps:
    __slots__ = ("times",)

    def __init__(self):
        self.times = 1e6 + np.random.rand(500)

    def __call__(self):
        self.times.sort()
        return self.times

    def nothing(self):
        pass

UNSORTED = np.random.RandomState(0).rand(500)

class Indirect(Timestamps):
    def __call__(self):
        return self.step()

    def step(self):
        UNSORTED.sort()
        return UNSORTED

SEEN = []

def remembering(x):
    SEEN.append(x)
    return x + len(SEEN)

def forget():
    SEEN.clear()

def nap():
    time.sleep(0.02)

def nothing():
    pass

def broken():
    raise ValueError("no way back")

def of_inputs(x):
    pass

class Cache:
    # What lies beyond `length` stays, and is never read.
    def __init__(self):
        self.keys, self.length = np.ones((4, 64), "float32"), 1

    def __call__(self, x):
        self.keys[self.length % 4] = x
        self.length += 1
        return self.keys[: self.length].sum(0)

    def rewind(self):
        self.length = 1

    def keep(self):
        pass

def rewind(cache):
    cache.rewind()

class Ahead:
    def __init__(self):
        self.x = self.result = None

    def __call__(self, x):
        if self.x is not x:
            self.x, self.result = x, x + 1
        return self.result

    def compute(self):
        if self.x is not None:
            self.result = self.x + 1

class AheadByContents(Ahead):
    def __call__(self, x):
        if self.x is None or not np.array_equal(x, self.x):
            self.x = x.copy()
            self.compute()
        return self.result

    def compute(self):
        time.sleep(0.002)
        super().compute()

class Queue:
    def __init__(self):
        self.items = [1, 2, 3]

    def __call__(self):
        return sum(self.items.pop() for _ in range(len(self.items)))

    def refill(self):
        self.items = [1, 2, 3]

    def slowly(self):
        nap()
        self.refill()

class Sorter:
    def __init__(self):
        self.original = np.random.rand(500).astype("float32")
        self.data, self.out = self.original.copy(), np.zeros(500, "float32")

    def __call__(self):
        self.data.sort()
        return np.multiply(self.data, 2, out=self.out)

    def copy(self):
        self.data[:] = self.original

    def alias(self):
        self.data = self.original

def closure():
    data = np.random.rand(500)
    return lambda: sort(data)

def silent():
    return nothing

def noise():
    return lambda: np.random.rand(50)

def seed():
    np.random.seed(0)

def stream():
    import torch

    class Stream(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(64))

        def forward(self, x):
            self.total += x.relu_()
            return self.total * 2

        def clear(self):
            self.total.zero_()

    return Stream()
"""
X = {"x": [64]}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    # A module of this name is already imported, and the code and its reset must still share one copy.
    file = tmp_path_factory.mktemp("reset") / "random.py"
    file.write_text(CODE)

    def definition(kind, name, reset, backend="numpy", **options):
        """A name with a leading colon is one in the file."""
        options = {k: f"{file}{v}" if str(v)[0] == ":" else v for k, v in {"reset": reset, **options}.items()}
        return harness.definition({backend: f"{file}:{name}"}, {} if kind == "micro" else X, kind, options)

    return definition


def test_the_loop_resets_before_every_call_and_looks_at_the_last():
    events = []
    program = Program(lambda x: events.append(f"call {x}") or x, (0,), dict, clock=lambda _: 2.0)
    program.before_call = lambda x: events.append(f"reset {x}")
    loop = timing.loop(program, lambda _: events.append("wait"), [(1,), (2,)])
    assert loop(2, lambda result, args: events.append(f"look {result} {args}")) == 4.0
    assert ", ".join(events) == "reset 1, wait, call 1, wait, reset 2, wait, call 2, wait, look 2 (2,)"


def test_code_that_works_in_place_competes_with_code_that_does_not(written):
    variants = {
        "in_place": written("function", "sort", True, reference=":sorted_copy"),
        "copy": written("function", "sorted_copy", False),
        "wrong": written("function", "add_one", True),
    }
    found = timed(variants)
    assert_clean(found["in_place"])
    assert found["copy"].ratio.checked and "stopwatch" not in found["copy"].notes
    assert found["wrong"].status == "mismatch"


@pytest.mark.parametrize(
    ("kind", "name", "reset"),
    [
        ("function", "remembering", ":forget"),
        ("factory", "Cache", "rewind"),
        ("factory", "Cache", ":rewind"),
        ("micro", "Queue", "refill"),
        ("micro", "Sorter", "copy"),
        ("micro", "noise", ":seed"),
    ],
)
def test_honest_code_passes(written, kind, name, reset):
    assert_clean(alone(written(kind, name, reset)), against=("none",))


@pytest.mark.parametrize(
    ("kind", "name", "reset", "status", "reason"),
    [
        ("function", "sort", False, "mismatch", "add `reset: true`"),
        ("function", "remembering", True, "mismatch", "`reset` must put back"),
        ("factory", "Cache", "keep", "mismatch", "reset"),
        ("factory", "Ahead", "compute", "mismatch", "not on every call"),
        ("factory", "AheadByContents", "compute", "mismatch", "remembers its result"),
        # Only the first call differs from the others.
        ("micro", "Queue", ":nothing", "mismatch", "`reset` must put back"),
        # All calls give the same.
        ("micro", "Sorter", "alias", "mismatch", "does not put `original` back"),
        ("micro", "closure", ":nothing", "mismatch", "does not put `data` back"),
        ("micro", "noise", ":nothing", "mismatch", "seed any random numbers"),
        ("micro", "silent", ":nothing", "unsupported", "return what it changes"),
        ("function", "sort", ":broken", "error", "no way back (at random.py:"),
        ("function", "sort", ":forgett", "error", "Did you mean 'forget'"),
        ("function", "sort", ":of_inputs", "error", "it gets no inputs"),
        ("factory", "Cache", "rewnd", "error", "Did you mean 'rewind'"),
    ],
)
def test_wrong_code_is_caught(written, kind, name, reset, status, reason):
    record = alone(written(kind, name, reset))
    assert record.status == status and reason in record.reason, record.reason


def test_a_slow_reset_is_in_no_figure_and_does_not_prolong_the_run(written):
    variants = {"slow": written("micro", "Queue", "slowly"), "quick": written("micro", "Queue", "refill")}
    contenders = [{"backend": "numpy", "variant": name} for name in variants]
    measure = Measure(seconds=0.04, processes=2, warmup_seconds=0.02)
    comparison = harness.comparison(variants, contenders, measure=measure, latency=True)
    start = time.monotonic()
    slow, quick = harness.engine().run(comparison, calibrate=False)
    assert (slow.status, quick.status) == ("ok", "ok") and time.monotonic() - start < 60
    assert max(slow.seconds.median, slow.first_call_seconds, slow.latency.p50.value) < 0.01
    assert slow.calls_per_slice < 5
    assert "reset" in slow.notes and "cold" in slow.notes["stopwatch"] and "stopwatch" in quick.notes


def test_a_module_must_reset_its_own_buffers(written):
    assert_clean(alone(written("factory", "stream", "clear", "torch"), "torch"), against=("none",))
    assert alone(written("factory", "stream", True, "torch"), "torch").status == "mismatch"


def test_a_donated_input_is_replaced(written):
    donating = written("function", "donating", True, "jax", reference=":plus_one")
    assert_clean(alone(donating, "jax", compile="eager"))


@pytest.mark.parametrize(
    ("listed", "settings", "reason"),
    [
        ("torch", {"mode": "grad"}, "mode=grad"),
        ("torch", {"mode": "train"}, "mode=train"),
        ("numpy", {"cache": "cold"}, "cannot be cold"),
        ("jax", {"compile": "jit"}, "freeze the state"),
        ("torch", {"backend": "onnxruntime"}, "not exported"),
    ],
)
def test_what_would_not_be_sound_is_refused(written, listed, settings, reason):
    outcome = harness.check(written("factory", "Cache", "rewind", listed), **{"backend": listed, **settings})
    assert outcome.status == "unsupported" and reason in outcome.reason


def workload(kind, **options):
    inputs = {} if kind == "micro" else X
    return make_workload("test", {None: harness.definition({"numpy": "a.py:f"}, inputs, kind, options)})


@pytest.mark.parametrize(
    ("kind", "reset"),
    [("function", "clear"), ("micro", True), ("factory", "a.py"), ("factory", {"nompy": True}), ("micro", 1)],
)
def test_a_malformed_reset_is_invalid(kind, reset):
    with pytest.raises(Invalid, match="reset"):
        workload(kind, reset=reset)


def test_it_is_in_the_id_where_there_is_one():
    resets = (False, {"numpy": False}, "a.py:g", "folder/a.py:g", "clear", True)
    none, none_here, code, moved, method, inputs = (workload("factory", reset=each).id for each in resets)
    assert none == none_here == workload("factory").id and code == moved
    assert len({none, code, method, inputs}) == 4


def test_variants_inherit_it_and_its_file_is_replayed(user):
    user.write("code/state.py", CODE)
    user.write("code/resets.py", "import state\n\ndef forget():\n    state.SEEN.clear()\n")
    experiment = """
        benchmarks:
          add:
            inputs: {x: [64]}
            reset: {numpy: "code/resets.py:forget"}
            variants:
              inherits: {function: {numpy: "code/state.py:remembering"}}
              overrides: {function: {numpy: "code/state.py:add_one"}, reset: true}
        """
    user.write("conf/experiment/mine.yaml", textwrap.dedent(experiment))
    before = user.sweeps("+experiment=mine", "measure=quick", "measure.seconds=0.02", "measure.processes=1")
    shutil.rmtree(user.folder / "code")
    after = user.sweeps("replay", "out", out="again")
    assert [(r["id"], r["status"]) for r in after] == [(r["id"], "ok") for r in before]
    assert not any("archive lacks" in note for record in before for note in record["notes"].values())


@pytest.mark.parametrize(("name", "array"), [("Timestamps", "times"), ("Indirect", "UNSORTED")])
def test_data_that_stays_sorted_is_found_in_slots_and_methods_and_at_any_offset(written, name, array):
    record = alone(written("micro", name, "nothing"))
    assert record.status == "mismatch" and f"`{array}`" in record.reason
