"""`ceil_mode` and `output_padding`, which mean what they mean in PyTorch."""

import itertools

import numpy as np
import pytest

from mlbench.errors import Invalid
from tests.harness import check, definition
from tests.operators.local import Local, chain
from tests.operators.test_references import apply

FILTERED = {"x": (2, 2, 3, 4), "w": (2, 3, 2, 3), "b": (3,)}
CEIL = {"ceil_mode": True, "kernel": 3, "stride": 2}
# One graph, so that each backend compiles once.
AWKWARD = chain(
    FILTERED | {"image": (2, 3, 6, 8), "small": (2, 3, 5, 2)},
    ("conv2d_transpose", "x w b", "usual", {"stride": 2, "padding": 1, "output_padding": 1}),
    # More than the stride, which only PyTorch's own argument takes.
    ("conv2d_transpose", "x w b", "beyond", {"stride": [1, 2], "dilation": 3, "output_padding": 2}),
    *(
        node
        for kind in ("max", "avg")
        for node in (
            ("pool2d", "image", f"{kind}_partial", {"type": kind, "padding": [1, 0], **CEIL}),
            # Down, the last window would start outside the image. Across, the only one is wider than it.
            ("pool2d", "small", f"{kind}_edges", {"type": kind, "padding": [1, 0], **CEIL, "stride": [3, 2]}),
        )
    ),
)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pooling_is_pytorchs(kind):
    import torch

    pool = getattr(torch.nn.functional, f"{kind}_pool2d")
    options = {"ceil_mode": True, **({"count_include_pad": False} if kind == "avg" else {})}
    for size, kernel, stride, padding in itertools.product(range(1, 8), range(1, 5), range(1, 5), range(3)):
        if 2 * padding > kernel:
            continue
        x = np.random.default_rng(size).normal(size=(1, 1, size, 9))
        args = {"type": kind, "kernel": kernel, "stride": stride, "padding": padding, "ceil_mode": True}
        try:
            expected = pool(torch.tensor(x), kernel, stride, padding, **options)
        except RuntimeError:
            with pytest.raises(Invalid, match="does not fit"):
                apply("pool2d", x, **args)
        else:
            np.testing.assert_allclose(apply("pool2d", x, **args), expected, atol=1e-12, strict=True)


@pytest.mark.slow
def test_a_transposed_convolution_is_pytorchs():
    import torch

    arrays = [np.random.default_rng(0).normal(size=shape) for shape in FILTERED.values()]
    for stride, dilation, padding, added in itertools.product((1, 2, 3), (1, 3), (0, 1), (0, 1, 2)):
        args = {"stride": stride, "dilation": dilation, "padding": padding, "output_padding": (added, 0)}
        try:
            expected = torch.conv_transpose2d(*map(torch.tensor, arrays), **args)
        except RuntimeError:
            with pytest.raises(Invalid, match="less than the stride"):
                apply("conv2d_transpose", *arrays, **args)
        else:
            np.testing.assert_allclose(apply("conv2d_transpose", *arrays, **args), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("backend", "settings"),
    [
        *((backend, {}) for backend in ("numpy", "onnxruntime")),
        ("tf", {"mode": "grad"}),
        ("jax", {"mode": "grad"}),
        *((b, {"mode": "grad", "layout": each}) for b in ("torch", "paddle") for each in ("nchw", "nhwc")),
    ],
)
def test_awkward_windows_match_the_reference(backend, settings):
    outcome = check(AWKWARD, backend, **settings)
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference"), outcome.reason


@pytest.mark.slow
def test_paddles_inference_engine_takes_a_shape_on_which_its_ceil_mode_fails():
    written = definition(
        "pool2d", {"x": (2, 3, 4, 6)}, type="avg", kernel=[2, 3], stride=[3, 4], ceil_mode=True
    )
    outcome = check(written, "paddle", compile="jit")
    assert outcome.status == "ok", outcome.reason


def test_a_backend_that_knows_neither_argument_gets_the_windows_as_padding():
    def args(op, inputs, **written):
        return Local(definition(op, inputs, **written)).graph.nodes[0].args

    image = {"x": (1, 1, 6, 7)}
    assert args("pool2d", image, **CEIL)["padding"] == ((0, 1), (0, 0))
    assert args("conv2d_transpose", FILTERED, stride=2, output_padding=[1, 0])["padding"] == ((0, -1), (0, 0))
    assert set(args("pool2d", image, kernel=2)) == {"type", "kernel", "stride", "padding"}
    assert set(args("conv2d_transpose", FILTERED)) == {"stride", "padding", "dilation", "groups"}


def test_same_takes_no_output_padding():
    with pytest.raises(Invalid, match="give padding as numbers"):
        Local(definition("conv2d_transpose", FILTERED, stride=2, padding="same", output_padding=1))
