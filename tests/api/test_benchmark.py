"""`mlbench.benchmark`, called from this process. Workers cannot import this file."""

import functools
import importlib
import os
import pickle
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import mlbench
from tests.user import command, eventually

X = np.random.default_rng(0).standard_normal((8, 4))
quickly = functools.partial(mlbench.benchmark, measure="quick", progress=False)


def by_variant(archive):
    return {record.contender["variant"]: record for record in archive.records}


def doubled(x):
    assert x.dtype == np.float64 and np.allclose(np.abs(x).sum(), np.abs(X).sum(), rtol=0.6)
    return x * 2


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    calls, cache = [], {}

    def counted(x):
        calls.append(os.getpid())
        return x + x

    variants = {
        "<b>old</b>": doubled,
        "a.b: c/d": counted,
        "wrong": lambda x: x * 3,
        "raises": lambda x: x[100],
        "remembers": lambda x: cache.setdefault("result", x * 2),
        "in place": lambda x: np.add(x, x, out=x),
    }
    out = tmp_path_factory.mktemp("mixed")
    archive = quickly(variants, {"x": np.asfortranarray(X)}, reference=lambda x: 2 * x, out=out)
    assert not calls and not cache
    return archive


def test_each_callable_is_checked_by_itself(mixed):
    records = by_variant(mixed)
    assert [each.status for each in records.values()] == ["ok", "ok", "mismatch", "error", *["mismatch"] * 2]
    old, new = mixed.records[:2]
    assert old.is_baseline and new.ratio.checked and new.check.against == "reference"
    assert old.imports["<b>old</b>"].sha256 != new.imports["a.b: c/d"].sha256
    assert "test_benchmark.py:" in records["raises"].reason and "x[100]" in records["raises"].reason
    assert "in place changes its input x" in records["in place"].reason


def test_an_array_keeps_its_dtype_and_a_change_of_its_order_is_noted(mixed):
    assert mixed.records[0].settings["dtype"] == "float64"
    assert "not in C order" in mixed.records[0].notes["rearranged"]


def test_the_archive_prints_as_the_commands_table(mixed, capsys):
    command("show", str(mixed.path))
    assert str(mixed) == str(mlbench.load(mixed.path)) == capsys.readouterr().out.rstrip("\n")
    assert "&lt;b&gt;old&lt;/b&gt;" in mixed._repr_html_() and "<b>" not in mixed._repr_html_()


@pytest.mark.parametrize("again", ["replay", "resume"])
def test_the_archive_holds_no_pickle_and_says_why_it_cannot_run(mixed, again):
    files = [file for file in mixed.path.rglob("*") if file.is_file()]
    assert not any(file.read_bytes().startswith((b"\x80", b"\x93NUMPY")) for file in files)
    with pytest.raises(mlbench.ConfigError, match="made it from live callables"):
        command(again, str(mixed.path))
    assert not Path("outputs").exists()


def test_an_experiment_cannot_name_a_pickle(mixed):
    target = mixed.plan.cases[0].definition.target["numpy"]["call"]
    Path(target.partition(":")[0]).write_bytes(pickle.dumps({"call": abs}))
    with pytest.raises(mlbench.ConfigError, match="exists only during that call"):
        mlbench.run({"benchmarks": {"b": {"function": {"numpy": target}, "inputs": {"x": [4]}}}})


def test_integers_numbers_and_a_reset_that_shares_state():
    seen = np.zeros(1)

    def head(x, k):
        assert x.dtype == np.int16 and type(k) is int
        seen[0] += 1
        return x[:k] / seen

    variants = {"head": head, "plain": lambda x, k: x[:k] * 1.0}
    archive = quickly(variants, {"x": np.arange(9, dtype=np.int16), "k": 3}, reset=lambda: seen.fill(0))
    assert [(each.status, each.settings["dtype"]) for each in archive.records] == [("ok", "float64")] * 2
    assert archive.records[1].ratio.checked


def test_threads_with_the_same_names_get_their_own_callables():
    def statuses(factor):
        archive = quickly({"a": lambda: X * 2, "b": lambda: X * factor})
        return [record.status for record in archive.records]

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(statuses, [2, 3])) == [["ok", "ok"], ["mismatch", "mismatch"]]


def test_a_module_on_the_path_is_imported_and_held_to_the_callers(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/beside.py").write_text("BLOCK = 4\ndef f(x):\n    return x * 2\n")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    beside = importlib.import_module("beside")
    beside.BLOCK = 8
    (record,) = quickly(beside.f, {"x": (4,)}, dtype=np.float16).records
    assert (record.status, record.settings["dtype"]) == ("ok", "float16")
    assert "beside.BLOCK is 4 there and 8 in the caller" in record.notes["reimported"]

    (tmp_path / "lib/beside.py").write_text("BLOCK = 8\ndef f(x):\n    return x + x + 0\n")
    (record,) = quickly(beside.f, {"x": (4,)}).records
    assert record.status == "error" and "beside.f is not the same in a worker" in record.reason


def test_ctrl_c_leaves_no_process_and_no_pickle(tmp_path, monkeypatch):
    scratch, started = tmp_path / "scratch", tmp_path / "started"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = psutil.Process().children(recursive=True)

    def hangs():
        started.touch()
        signal.pause()

    def interrupt():
        eventually(started.exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(1) as thread, pytest.raises(KeyboardInterrupt):
            thread.submit(interrupt)
            quickly(hangs, timeout=30)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert set(psutil.Process().children(recursive=True)) <= set(before)
    assert not list(scratch.iterdir())


class Guarded:
    def __init__(self):
        self.lock = threading.Lock()


def holding_a_lock():
    guard = Guarded()
    return lambda x: guard and x


@pytest.mark.parametrize(
    ("callables", "keywords", "message"),
    [
        ({"f": holding_a_lock()}, {}, "f cannot be sent .* through `guard.lock`"),
        ({"f": X}, {}, "f is a ndarray; pass the function itself"),
        ([abs], {}, "several by name"),
        (abs, {"inputs": X}, "inputs: expected a mapping"),
        (abs, {"inputs": None}, "inputs: abs takes"),
        (abs, {"inputs": {"x": X, "k": 2}}, "and then with k by name"),
        (abs, {"inputs": {"x": X.astype(np.uint32)}}, "inputs.x: it holds uint32"),
        (abs, {"inputs": {"x": np.ma.array(X)}}, "not a MaskedArray"),
        (abs, {"python": "python"}, "only in this interpreter"),
        (abs, {"install": "numpy@2.0.0"}, "only in this interpreter"),
        (abs, {"thread": 2}, "Did you mean 'threads'"),
        (abs, {"backend": "nump"}, "Did you mean 'numpy'"),
        (abs, {"backend": {"other": "numpy"}}, "an entry for each of abs"),
        (abs, {"keep_weights": True}, "does not apply to a function"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(callables, keywords, message):
    with pytest.raises(mlbench.ConfigError, match=message):
        mlbench.benchmark(callables, **{"inputs": {"x": X}, **keywords})
    assert not Path("outputs").exists()


def test_a_launcher_from_the_users_config_is_refused(user):
    user.write("conf/mlbench.yaml", "defaults:\n  - override hydra/launcher: joblib\n")
    with pytest.raises(mlbench.ConfigError, match="launchers do not apply"):
        mlbench.benchmark(abs, {"x": X})
