"""Where the inference engine's oneDNN passes and kernels would change a program's results, as of Paddle 3.3.

They take any program for a trained float32 model, whose weights never change. Each function here
is given the operators of a static program.
"""

from __future__ import annotations

from typing import Any, Iterator, Sequence

from paddle.base.core import DataType

ARITHMETIC = ("pd_op.add", "pd_op.subtract", "pd_op.multiply")
# Parts of the names of the operators that are right on a channels-last image in oneDNN's layout.
CHANNELS_LAST = ("conv", "pool2d", "batch_norm")
REARRANGING = ("pd_op.reshape", "pd_op.transpose", "pd_op.squeeze", "pd_op.unsqueeze", "pd_op.cast")


def obstacle(operators: Sequence[Any]) -> str | None:
    """Why the program must do without oneDNN. The engine cannot keep a single operator from it."""
    fed = has_fed_filters(operators)
    channels_last = any(map(_is_channels_last, operators))
    for op in operators:
        name = op.name()
        # A Python number becomes a `full` of float64.
        if name != "pd_op.full" and _gives(op, DataType.FLOAT64, DataType.FLOAT16):
            return "oneDNN takes neither float64 nor float16"
        if name in ("pd_op.pad", "pd_op.nearest_interp", "pd_op.bilinear_interp"):
            return f"Paddle's {name.partition('.')[2]} fails with them"
        if name == "pd_op.layer_norm" and op.attrs()["begin_norm_axis"] < op.operand_source(0).ndim - 1:
            return "oneDNN's layer_norm takes one axis only"
        if fed and (name == "pd_op.pool2d" or ("conv" in name and "transpose" in name)):
            return f"Paddle's {name.partition('.')[2]} would need constant filters, as with weights=constant"
        if channels_last and _mistakes_axes(op):
            return "Paddle would mistake the axes of channels-last images; layout=nchw avoids that"
    return None


def wrong_passes(operators: Sequence[Any]) -> Iterator[str]:
    if any(map(uses_batch_statistics, operators)):
        # These use the running statistics.
        yield from ("conv2d_bn_fuse_pass", "conv2d_bn_onednn_fuse_pass", "conv2d_bias_bn_onednn_fuse_pass")
        yield from ("conv2d_transpose_bn_fuse_pass", "conv2d_transpose_bias_bn_fuse_pass")
        yield "batch_norm_act_fuse_pass"
    if any(map(_is_affine_with_fed_weights, operators)):
        # It leads to oneDNN's `fc`, which keeps the first matrix and bias that it sees.
        yield "matmul_add_act_fuse_pass"
    if any(op.name() in ARITHMETIC and _gives(op, DataType.INT32, DataType.INT64) for op in operators):
        # Integers go to a plain kernel, which ignores what these have fused into it.
        yield from ("operator_scale_onednn_fuse_pass", "elementwise_act_onednn_fuse_pass")
    if sum(op.name() == "pd_op.assign" for op in operators) > 1:
        # Of two outputs that are copies of one tensor, it loses one.
        yield "common_subexpression_elimination_pass"


def has_fed_filters(operators: Sequence[Any]) -> bool:
    return any("conv" in op.name() and not _is_constant(op.operand_source(1)) for op in operators)


def uses_batch_statistics(op: Any) -> bool:
    return "batch_norm" in op.name() and not op.attrs()["is_test"]


def _is_affine_with_fed_weights(op: Any) -> bool:
    """Whether it is a product with a matrix, to which a row is added, and either depends on the inputs."""
    if op.name() != "pd_op.matmul" or op.operand_source(1).ndim != 2:
        return False
    product = op.result(0)
    sums = [user for user in product.all_used_ops() if user.name() == "pd_op.add"]
    terms = [term for user in sums for term in user.operands_source() if not term.is_same(product)]
    rows = [term for term in terms if term.shape[:-1] in ([], [1])]
    return bool(rows) and not all(map(_is_constant, (op.operand_source(1), *rows)))


def _is_constant(value: Any) -> bool:
    """Whether it is a parameter of the program, perhaps in another shape."""
    source = value.get_defining_op()
    while source is not None and source.name() in REARRANGING:
        source = source.operand_source(0).get_defining_op()
    return source is not None and source.name() == "builtin.parameter"


def _gives(op: Any, *dtypes: Any) -> bool:
    return any(result.is_dense_tensor_type() and result.dtype in dtypes for result in op.results())


def _mistakes_axes(op: Any) -> bool:
    """In a program with a channels-last image, Paddle takes every tensor of three or more axes for one."""
    tensors = [x for x in op.operands_source() if x.initialized() and x.is_dense_tensor_type() and x.ndim > 2]
    # A ReLU has no `data_format`, and is right only on what one of those has given it.
    follows = op.name() == "pd_op.relu" and _takes_channels_last(op.operand_source(0).get_defining_op())
    return bool(tensors) and not (follows or _takes_channels_last(op))


def _takes_channels_last(op: Any) -> bool:
    return op is not None and _is_channels_last(op) and any(part in op.name() for part in CHANNELS_LAST)


def _is_channels_last(op: Any) -> bool:
    return op.has_attr("data_format") and op.attrs()["data_format"].endswith("HWC")
