"""Chooses the convolutions that are faster as matrix products, on targets where any are."""

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.ops import winograd

# Measured: with fewer channels the transforms cost what they save, and with fewer tiles so does
# reading the weights, which are four times as large.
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
    table: winograd.Table | None = data.inner.meta.get(_TABLE)
    if table and _is_plain(node, weight.shape, side=1):
        return node, winograd.pointwise(op, table, weight, bias)
    large = min(weight.shape[:2]) >= MIN_CHANNELS or (table and weight.shape[1] >= MIN_CHANNELS)
    if not (
        _is_plain(node, weight.shape, side=3) and large and winograd.tiles(data.shape) >= MIN_TILES
    ):
        return None
    relu = _only_relu(node.outputs[0])
    table = winograd.convolve(
        op, table or winograd.to_table(op, data), weight, bias, relu=bool(relu)
    )
    # These nodes are dropped later if every user takes the table instead.
    planes = winograd.to_planes(op, table)
    planes.inner.meta[_TABLE] = table
    return relu or node, planes


def _is_plain(node: ir.Node, shape: tuple[int, ...], *, side: int) -> bool:
    def ints(name: str, default: int) -> set[int]:
        return set(node.attributes.get_ints(name, [default]))

    form = (shape[2:], ints("strides", 1), ints("dilations", 1), ints("pads", 0))
    explicit = node.attributes.get_string("auto_pad", "NOTSET") == "NOTSET"
    return (
        form == ((side, side), {1}, {1}, {side // 2})
        and explicit
        and node.attributes.get_int("group", 1) == 1
    )


def _only_relu(value: ir.Value) -> ir.Node | None:
    users = value.consumers()
    alone = len(users) == 1 and not value.is_graph_output()
    return users[0] if alone and users[0].op_type == "Relu" else None
