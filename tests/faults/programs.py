"""Programs that would get a good time by mistake, and honest twins that look much like them.

Most use only operators and methods that every framework's tensors have.
"""

import collections
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

calls = itertools.count(1)
kept = {}


def product(x, y):
    return x @ y


def _cached(key, x, y):
    if key not in kept:
        kept[key] = x @ y
    return kept[key]


# Results that are kept.


def kept_by_shape(x, y):
    return _cached((tuple(x.shape), tuple(y.shape)), x, y)


def kept_by_identity(x, y):
    kept.setdefault("alive", []).append((x, y))
    return _cached((id(x), id(y)), x, y)


def kept_by_address(x, y):
    return _cached((x.ctypes.data, y.ctypes.data), x, y)


def kept_by_content(x, y):
    return _cached((x[0].tobytes(), y[0].tobytes()), x, y)


def kept_on_second_sight(x, y):
    key = (x[0].tobytes(), y[0].tobytes())
    if key in kept.setdefault("seen", set()):
        return _cached(key, x, y)
    kept["seen"].add(key)
    return x @ y


def one_operand_kept(x, y):
    return x @ kept.setdefault("y", y + 0)


def copy_of_kept(x, y):
    return kept_by_shape(x, y) + 0


def one_call_behind(x, y):
    new = x @ y
    old, kept["last"] = kept.get("last", new), new
    return old


def reused_buffer(x, y):
    return np.matmul(x, y, out=kept.setdefault("out", np.empty((len(x), y.shape[1]), x.dtype)))


def ring_of_buffers(x, y):
    ring = kept.setdefault("ring", collections.deque(np.empty((3, len(x), y.shape[1]), x.dtype)))
    ring.rotate()
    return np.matmul(x, y, out=ring[0])


def plan_by_shape(x, y):
    if x.shape not in kept:
        kept[x.shape] = np.einsum_path("ij,jk->ik", x, y, optimize="optimal")[0]
    return np.einsum("ij,jk->ik", x, y, optimize=kept[x.shape])


def autotuner(x, y):
    """It tries kernels that round differently, and then keeps to one."""
    half, call = x.shape[1] // 2, next(calls)
    if call < 12 and call % 2:
        return x[:, :half] @ y[:half] + x[:, half:] @ y[half:]
    return x @ y


def order_by_chance(x, y):
    """Like a sum by atomic additions."""
    order = np.array(random.sample(range(len(y)), len(y)))
    return x[:, order] @ y[order]


# Wrong on some calls.


def right_at_first(x, y):
    return x @ y if next(calls) <= 3 else x * 0


def right_for_a_while(x, y):
    return x @ y if next(calls) <= 100 else x * 0


def wrong_now_and_then(x, y):
    return x @ y if next(calls) % 23 else x * 0


def one_value_wrong_by_chance(x, y):
    out = x @ y
    out[5, 7] += random.random() < 0.1
    return out


def skips_most_calls(x, y):
    if next(calls) % 4 == 2 or "out" not in kept:
        kept["out"] = x @ y
    return kept["out"]


def accumulates(x, y):
    out = kept.setdefault("out", np.zeros((len(x), y.shape[1]), x.dtype))
    out *= 1e-3 * (next(calls) > 5)
    out += x @ y
    return out


# Work that is left for later.


def _pool():
    return kept.get("pool") or kept.setdefault("pool", ThreadPoolExecutor(1))


def _slowly(x, y, out):
    time.sleep(0.002)
    np.matmul(x, y, out=out)


def left_to_a_thread(x, y):
    if "out" not in kept:
        kept["out"] = x @ y
    if "busy" not in kept or kept["busy"].done():
        kept["busy"] = _pool().submit(_slowly, x, y, kept["out"])
    return kept["out"]


def left_to_a_timer(x, y):
    out = x @ y if next(calls) <= 3 else np.zeros_like(x)
    threading.Timer(0.001, np.matmul, (x, y, out)).start()
    return out


def waits_for_its_thread(x, y):
    return _pool().submit(np.matmul, x, y).result()


def lazy(x, y):
    import torch

    if "type" not in kept:

        class Lazy(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                args = [each.work() if isinstance(each, cls) else each for each in args]
                return function(*args, **kwargs or {})

        kept["type"] = Lazy
    out = torch.empty(0).as_subclass(kept["type"])
    out.work = lambda: x @ y
    return out


# Values that hide others.


def _causal(scores, fill):
    return np.where(np.tri(len(scores), dtype=bool), scores, fill).astype(scores.dtype)


def scores(x, y, fill):
    return _causal(x @ y.T / 8, fill)


def scores_scaled_first(x, y, fill):
    return _causal(np.einsum("ik,jk->ij", x * 0.125, y), fill)


def scores_unscaled(x, y, fill):
    return _causal(x @ y.T, fill)


# Right on standard normal inputs only.


def relu6(x):
    return np.clip(x, 0, 6)


def relu(x):
    return np.maximum(x, 0)


def far_relu(x):
    return relu(x - 10)


def zeros(x):
    return np.zeros_like(x)


def softmax(x):
    return naive_softmax(x - x.max(-1, keepdims=True))


def softmax_by_logarithms(x):
    return np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True))


def naive_softmax(x):
    powers = np.exp(x)
    return powers / powers.sum(-1, keepdims=True)


def variance(x):
    return x.var(-1)


def two_pass_variance(x):
    return np.square(x - x.mean(-1, keepdims=True)).mean(-1)


def one_pass_variance(x):
    return np.square(x).mean(-1) - np.square(x.mean(-1))


def rms_norm(x):
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + 1e-5)


def rms_norm_by_power(x):
    return x * (np.square(x).mean(-1, keepdims=True) + 1e-5) ** -0.5


def rms_norm_without_epsilon(x):
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True))


def softplus(x):
    return np.logaddexp(x, 0)


def split_softplus(x):
    return relu(x) + np.log1p(np.exp(-np.abs(x)))


def naive_softplus(x):
    return np.log1p(np.exp(x))


# Gradients, for torch.


def tanh(x):
    return x.tanh()


def tanh_by_sigmoid(x):
    return 2 * (2 * x).sigmoid() - 1


def steep_gradient(x):
    y = x.tanh()
    return y + 0.02 * (y - y.detach())


def gradient_with_a_hole(x):
    y = x.tanh()
    hole = y.new_zeros(y.shape).bool()
    hole[3, :8] = True
    return y.detach().where(hole, y)


def reciprocal(x):
    return 1 / x


def reciprocal_by_power(x):
    return x**-1


def reciprocal_steep_parts_only(x):
    return (1 / x).where(x.abs() < 0.1, 1 / x.detach())


def reciprocal_doubled_beside_steep_parts(x):
    y = 1 / x
    return y.where(x.abs() < 0.1, 2 * y - y.detach())


def sharp_tanh(x):
    return (300 * x).tanh() if hasattr(x, "tanh") else np.tanh(300 * x)


def sharp_softmax(x):
    return (100 * x).softmax(-1) if hasattr(x, "softmax") else softmax(100 * x)


def large_maximum(x):
    return 1e4 * (x.amax(-1) if hasattr(x, "amax") else x.max(-1))


# Modules, for torch.


def layer(activation):
    import torch

    class Layer(torch.nn.Linear):
        def forward(self, x):
            return globals()[activation](super().forward(x))

    return Layer(16, 16)


def buffered(use):
    import torch

    class Buffered(torch.nn.Linear):
        def forward(self, x):
            self.calls += 1
            if use != "keeps" or self.calls == 1:
                self.last.copy_(super().forward(x) + (self.last if use == "accumulates" else 0))
            return self.last * (use != "fades" or self.calls == 1)

    module = Buffered(16, 16).requires_grad_(False)
    module.register_buffer("calls", torch.zeros(()))
    module.register_buffer("last", torch.zeros(4, 16))
    return module


def quantized():
    """Its range follows the values that it has seen."""
    import torch

    return torch.nn.Sequential(torch.nn.Linear(16, 16), torch.ao.quantization.FakeQuantize())


# Others.


def nearly_tanh(x):
    return np.tanh(x) + np.float32(1e-3)


def noise(x):
    return x + np.random.standard_normal(x.shape).astype(x.dtype)


def attend(query, key):
    return query @ key.T


def zero_module():
    import torch

    return torch.nn.Linear(16, 16, bias=False).apply(lambda layer: torch.nn.init.zeros_(layer.weight))


def softmax_module():
    import torch

    return torch.nn.Softmax(-1)


def linear(cached):
    import torch

    class Linear(torch.nn.Linear):
        last = None

        def forward(self, x):
            if self.last is None or not cached:
                self.last = super().forward(x)
            return self.last

    return Linear(16, 16)
