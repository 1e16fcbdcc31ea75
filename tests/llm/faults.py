"""Faults in the plugins. Each function after `injected` breaks one in the worker that calls it."""

import contextlib
from unittest import mock


@contextlib.contextmanager
def injected(function):
    """Call "module:function" in each new worker of a contender, and in none of the source's."""
    from mlbench.engine.workers.processes import Worker
    from mlbench.worker.process.session import Session

    send = Worker.send

    def sending(worker, method, *request):
        if method is Session.start and request[1].spec is not None:
            worker.ask(Session.call, function, None)
        return send(worker, method, *request)

    with mock.patch.object(Worker, "send", sending):
        yield


def _wrap(owner, name, after):
    original = getattr(owner, name)

    def wrapped(self, *args):
        return after(self, original(self, *args))

    setattr(owner, name, wrapped)


def cache_lacks_a_position(_):
    from mlbench_torch.llm import TorchGenerator

    _wrap(TorchGenerator, "prefill", lambda self, logits: (self.cache.crop(-1), logits)[1])


def positions_off_by_one(_):
    from mlbench_openvino import llm

    inputs = llm._inputs

    def shifted(ids, start):
        given = inputs(ids, start)
        return given | {llm.POSITIONS: given[llm.POSITIONS] + bool(start)}

    llm._inputs = shifted


def cache_is_not_emptied(_):
    from mlbench_torch.llm import TorchGenerator

    TorchGenerator.clear = lambda self: None


def cache_is_emptied_only_at_first(_):
    from mlbench_torch.llm import TorchGenerator

    clear, times = TorchGenerator.clear, iter(range(2, -1000, -1))
    TorchGenerator.clear = lambda self: clear(self) if next(times) > 0 else None


def last_step_is_skipped(_):
    from mlbench_torch.llm import TorchGenerator

    _wrap(TorchGenerator, "decode", lambda self, steps: [*steps[:-1], steps[-2]])


def only_the_first_row(_):
    from mlbench_torch.llm import TorchGenerator

    _wrap(TorchGenerator, "decode", lambda self, steps: [each[:1].expand_as(each) for each in steps])
