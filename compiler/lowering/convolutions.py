"""Chooses the convolutions that are faster as matrix products, on targets where any are."""

from typing import Any

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.lowering.nodes import attributes_of, sole_user
from detc.compiler.ops import winograd

# With few channels the transforms eat what is saved, and with few tiles so does reading the
# weights, which are four times as large.
MIN_CHANNELS, MIN_TILES = 256, 100
_TABLE = "detc.table"


def lower_convolution(
    op: Ops, node: ir.Node, operands: list[Value | None]
) -> tuple[ir.Node, Value] | None:
    """The last node that the result stands for, which may be a Relu after this one."""
    if node.op_type != "Conv" or not op.lowering.winograd or not op.allows("Loop"):
        return None
    data, weights, bias = (*operands, None)[:3]
    assert data is not None and weights is not None
    if (weight := weights.constant) is None or data.dtype != FLOAT:
        return None
    bias = op.constant(np.zeros(len(weight)), FLOAT) if bias is None else bias
    form = attributes_of(node)
    table: winograd.Table | None = data.inner.meta.get(_TABLE)
    if table and is_plain(form, weight.shape, side=1):
        return node, winograd.pointwise(op, table, weight, bias)
    wide = weight.shape[1] if table else min(weight.shape[:2])
    large = wide >= MIN_CHANNELS and winograd.tiles(data.shape) >= MIN_TILES
    if not large or not is_plain(form, weight.shape, side=3):
        return None
    relu, table = sole_user(node.outputs[0], "Relu"), table or winograd.to_table(op, data)
    table = winograd.convolve(op, table, weight, bias, relu=relu is not None)
    # These nodes are dropped later if every user takes the table instead.
    planes = winograd.to_planes(op, table)
    planes.inner.meta[_TABLE] = table
    return relu or node, planes


def is_plain(form: dict[str, Any], shape: tuple[int, ...], *, side: int) -> bool:
    """Whether a Conv with these attributes and this weight is dense, square and keeps the size."""
    steps = {*form.get("strides", [1]), *form.get("dilations", [1]), form.get("group", 1)}
    padding = (form.get("auto_pad", "NOTSET"), set(form.get("pads", [0])))
    return steps == {1} and shape[2:] == (side, side) and padding == ("NOTSET", {side // 2})
