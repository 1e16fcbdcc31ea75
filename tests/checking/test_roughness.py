"""The gradient of unknown code is held as tightly as it shows itself smooth."""

import numpy as np
import pytest

from mlbench.checking import closeness, tolerances
from mlbench.worker import values
from mlbench.worker.graph import FLOATS
from tests.checking.references import function_oracle

torch = pytest.importorskip("torch")

SHIFT = {"float64": 1e-4, "float32": 1e-3, "float16": 1e-2, "bfloat16": 4e-2}
SHAPE = (32, 32)
# Every dtype holds them exactly.
WEIGHTS = [values.draw(0, str(layer), SHAPE, "bfloat16").round(1) // 0.125 / 32 for layer in range(8)]


def network(activation, layers):
    def forward(x):
        for weight in WEIGHTS[:layers]:
            x = activation(x @ torch.tensor(weight).to(x.dtype))
        return x

    return forward


def inverse(x):
    wide = x if x.dtype == torch.float64 else x.float()
    return torch.linalg.inv(wide + 8 * torch.eye(32)).to(x.dtype)


SMOOTH = {
    "tanh": torch.tanh,
    "softmax": lambda x: (16 * x).softmax(-1),
    "layer norm": lambda x: torch.nn.functional.layer_norm(x, (32,)),
    "deep": network(torch.tanh, 8),
    "inverse": inverse,
    "offset": lambda x: x.tanh() + 1000,
    "total": lambda x: (x.sigmoid() + 10).sum(),
    "masked": lambda x: x.tanh().masked_fill(torch.eye(32, dtype=bool), -1e4),
}
KINKED = {
    "relu": network(torch.relu, 3),
    "pool": lambda x: torch.nn.functional.max_pool2d(network(torch.tanh, 1)(x)[None], 2),
    "abs": torch.abs,
}


def evidence(function, x, dtype, seed=0):
    """What a worker gives."""

    def run(at):
        leaf = torch.tensor(at).to(getattr(torch, dtype)).requires_grad_()
        out = function(leaf)
        out.backward(torch.tensor(values.cotangent(seed, 0, out.shape, dtype)).to(out.dtype))
        return [values.rounded(each.detach().double().numpy(), dtype) for each in (out, leaf.grad)]

    out, gradient = run(x)
    shift = SHIFT[dtype] * np.random.default_rng(seed).standard_normal(x.shape)
    bend = sum(run(x * (1 + sign * shift))[1].astype(float) - gradient for sign in (1, -1))
    rough = np.linalg.norm(bend) / np.linalg.norm(gradient.astype(float))
    return {"out.0": out, "grad.x0": gradient, "roughness.x0": np.array(rough)}


def oracle(function, x, folder, **settings):
    return function_oracle(lambda x: function(torch.tensor(x)).numpy(), [x], folder, mode="grad", **settings)


@pytest.mark.parametrize("name", SMOOTH | KINKED)
@pytest.mark.parametrize("dtype", FLOATS)
def test_an_honest_gradient_passes(name, dtype, tmp_path):
    function = (SMOOTH | KINKED)[name]
    for seed in range(4):
        x = values.draw(seed, "x", SHAPE, dtype)
        found, exact = (
            evidence(function, x, dtype, seed),
            evidence(function, x.astype(float), "float64", seed),
        )
        # Half precision rounds the outputs of the deep ones too far, which is not what is tested.
        found["out.0"] = exact["out.0"]
        assert not oracle(function, x, tmp_path, dtype=dtype, seed=seed)(found).problem
        del exact["roughness.x0"]
        assert not closeness.between_peers(found, exact, [dtype]).problem


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize(("dtype", "factor"), [("float32", 1.02), ("float64", 1.003)])
def test_a_smooth_gradient_that_is_a_little_too_large_fails(name, dtype, factor, tmp_path):
    x = values.draw(0, "x", SHAPE, dtype)
    right = evidence(SMOOTH[name], x, dtype)
    wrong = right | {"grad.x0": right["grad.x0"] * factor}
    assert "grad.x0" in oracle(SMOOTH[name], x, tmp_path, dtype=dtype)(wrong).problem
    assert "grad.x0" in closeness.between_peers(wrong, right, [dtype]).problem


def test_a_few_zeroed_values_fail_unless_nothing_shows_the_function_smooth(tmp_path):
    x = values.draw(0, "x", (256, 256), "float32")
    right = evidence(torch.tanh, x, "float32")
    wrong = right | {"grad.x0": right["grad.x0"].copy()}
    wrong["grad.x0"][5, :8] = 0
    judge = oracle(torch.tanh, x, tmp_path)
    assert judge(wrong).problem
    assert not oracle(torch.tanh, x, tmp_path, tolerance=0.05)(wrong).problem
    silent = closeness.results(wrong)
    for unknown in (silent, *(wrong | {"roughness.x0": np.array(rough)} for rough in (np.inf, np.nan))):
        assert not judge(unknown).problem
    assert judge(wrong | {"roughness.x0": np.array(np.inf), "grad.x0": right["grad.x0"] * 1.2}).problem


def test_peers_get_the_larger_roughness_or_the_only_one():
    gradient = {"grad.x": values.draw(0, "x", SHAPE, "float32")}

    def allowed(*given, dtypes=("float32",)):
        sides = [gradient | ({} if rough is None else {"roughness.x": np.array(rough)}) for rough in given]
        verdict = closeness.between_peers(*sides, dtypes)
        assert (verdict.against, verdict.problem) == ("peers", None)
        return verdict.tolerance

    assert allowed(1e-6, None) == allowed(None, 1e-6) == tolerances.GRADIENTS["float32"]
    assert allowed(1e-6, 1e-3) == allowed(1e-3, 1e-6) == 4e-3
    assert allowed(None, None) == allowed(0.0, np.inf) == tolerances.KINKED_GRADIENTS["float32"]
    assert allowed(1e-6, None, dtypes=("float32", "float16")) == tolerances.KINKED_GRADIENTS["float16"]


def test_roughness_is_no_result():
    found = {"roughness.x": np.array(np.nan)}
    assert not closeness.first_non_finite(found, "its peer's ")
    assert not closeness.unchecked(found, "alone").problem
    assert not closeness.misshapen({}, {"roughness.x": ()})


@pytest.mark.parametrize(
    ("size", "roughness", "passes"),
    [(1e-6, 2.4, True), (1e-6, None, True), (1e-4, 1e-6, False), (1e-4, None, False), (1e-2, 2.4, False)],
)
def test_peers_with_similar_noise_for_a_vanishing_gradient_agree(size, roughness, passes):
    weight, shared, own = np.random.default_rng(0).standard_normal((3, 64)).astype(np.float32)
    known = {} if roughness is None else {"roughness.bias": np.array(roughness)}
    sides = (
        {"grad.weight": weight, "grad.bias": bias * size, **known} for bias in (shared, shared + 0.3 * own)
    )
    assert (closeness.between_peers(*sides, ["float32"]).problem is None) == passes
